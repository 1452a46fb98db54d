/** How long a worker must look dead. Long enough for one that was only cut off to reconnect. */
const GRACE = 1_750;
/** After an outage, the least time that the others get to come back, however short the lease. */
const LEAST_OUTAGE_GRACE = 3_000;
/** The most that counts of the time between two checks. A longer gap means that Redis or this process stalled. */
const LONGEST_GAP = 1_000;

/** A worker that looks dead. */
export interface SuspectedWorker {
  readonly name: string;
  /** The time of its last heartbeat. */
  readonly seen: number;
  /** Whether Redis has restarted or failed over since then. */
  readonly wasOnOtherServer: boolean;
}

/**
 * Decides when a worker that looks dead is dead, by how long this one has watched it stay so.
 *
 * An outage wipes every presence and makes every heartbeat stale. So a worker not heard from since the
 * last outage gets a whole lease. The time adds up across outages, so that a dead one is still found.
 */
export class FailureDetector {
  private watched = new Map<string, SuspectedWorker & { time: number }>();
  private lookedAt: number | undefined;
  /** Redis's time at the first check after the last outage that this process saw; `Infinity` until then. */
  private backAt = -Infinity;
  private readonly outageGrace: number;

  constructor(private readonly lease: number) {
    this.outageGrace = Math.max(lease, LEAST_OUTAGE_GRACE);
  }

  /** Milliseconds until the next suspect can be declared dead. */
  get nextDecisionIn(): number {
    return Math.min(
      ...[...this.watched.values()].map((suspect) => this.graceFor(suspect) - suspect.time),
    );
  }

  /** Whether, at Redis's time `now`, everyone has had time to come back from the last outage. */
  isSettled(now: number): boolean {
    return now - this.backAt >= this.outageGrace;
  }

  noteOutage(): void {
    this.backAt = Infinity;
    this.lookedAt = undefined;
  }

  /** Takes those who look dead at Redis's time `now`, and gives those who are. */
  review(now: number, suspects: SuspectedWorker[]): SuspectedWorker[] {
    if (this.backAt === Infinity) this.backAt = now;
    const elapsed = Math.min(
      Math.max(now - (this.lookedAt ?? now), 0),
      LONGEST_GAP,
      this.lease / 4,
    );
    this.lookedAt = now;
    const earlier = this.watched;
    this.watched = new Map();
    return suspects.filter((suspect) => {
      const known = earlier.get(suspect.name);
      const time = known?.seen === suspect.seen ? known.time + elapsed : 0;
      this.watched.set(suspect.name, { ...suspect, time });
      return time >= this.graceFor(suspect);
    });
  }

  private graceFor({ seen, wasOnOtherServer }: SuspectedWorker): number {
    return wasOnOtherServer || seen < this.backAt
      ? this.outageGrace
      : Math.min(GRACE, this.lease / 2);
  }
}
