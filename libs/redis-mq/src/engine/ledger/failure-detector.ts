/** How long a worker must look dead. Long enough for one that was only cut off to reconnect. */
const GRACE = 1_750;
/** After an outage, the least time that the others get to come back, however short the lease. */
const LEAST_OUTAGE_GRACE = 3_000;
/** More time than this between two looks was not spent watching: Redis or this process stood still. */
const LONGEST_GAP = 1_000;

/** A worker that looks dead, with the time of its last heartbeat. */
export type Suspect = [name: string, seen: number];

/**
 * Decides when a worker that looks dead is dead, by how long this one has watched it stay so.
 *
 * An outage wipes every presence and stales every heartbeat. So a worker not heard from since our
 * last outage gets a whole lease. Watching adds up across outages, so that they cannot shield it.
 */
export class FailureDetector {
  private watched = new Map<string, { seen: number; time: number }>();
  private lookedAt: number | undefined;
  /** Redis's time at the first look after the last outage; `Infinity` until that look. */
  private backAt = -Infinity;

  constructor(private readonly lease: number) {}

  /** Milliseconds until the next suspect can be declared dead. */
  get nextDecisionIn(): number {
    return Math.min(
      ...[...this.watched].map(([, suspect]) => this.graceFor(suspect.seen) - suspect.time),
    );
  }

  /** Whether, at Redis's time `now`, everyone has had time to come back from the last outage. */
  isSettled(now: number): boolean {
    return now - this.backAt >= this.graceFor(-Infinity);
  }

  noteOutage(): void {
    this.backAt = Infinity;
    this.lookedAt = undefined;
  }

  /** Takes those who look dead at Redis's time `now`, and gives those who are. */
  review(now: number, suspects: Suspect[]): Suspect[] {
    if (this.backAt === Infinity) this.backAt = now;
    const elapsed = Math.min(
      Math.max(now - (this.lookedAt ?? now), 0),
      LONGEST_GAP,
      this.lease / 4,
    );
    this.lookedAt = now;
    const earlier = this.watched;
    this.watched = new Map();
    return suspects.filter(([name, seen]) => {
      const known = earlier.get(name);
      const time = known?.seen === seen ? known.time + elapsed : 0;
      this.watched.set(name, { seen, time });
      return time >= this.graceFor(seen);
    });
  }

  private graceFor(seen: number): number {
    return seen < this.backAt
      ? Math.max(this.lease, LEAST_OUTAGE_GRACE)
      : Math.min(GRACE, this.lease / 2);
  }
}
