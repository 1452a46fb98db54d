import { Alarm } from '../message/clock.js';
import { toError } from '../message/errors.js';
import { monotonicTime } from '../message/real-time.js';
import { isPassing } from '../redis/faults.js';
import type { Presence } from '../redis/presence.js';
import type { Membership } from './membership.js';
import type { Reader } from './reader.js';
import { type Sighting, Suspects } from './suspects.js';

/** With the grace that a suspect gets, this bounds the takeover from a killed worker to 2.5 s. */
const BEAT_INTERVAL = 750;
const SHORTEST_INTERVAL = 20;
const TIDY_INTERVAL = 5_000;

type BeatReply = [
  now: number,
  paused: number,
  present: number,
  dueIn: number,
  scheduledIn: number,
  suspects: [name: Buffer, seen: number][],
];

/** What a patrol tells its source. */
export interface PatrolListener {
  beat(paused: boolean, dueIn: number): void;
  recovered(count: number): void;
  failed(error: Error): void;
}

/** A worker's background round: renew its lease, rescue from the dead, and keep house. */
export class Patrol {
  /** Set by the source when it takes messages; an idle worker needs less housekeeping. */
  hasWorked = false;
  private readonly alarm = new Alarm(() => void this.round());
  private readonly suspects: Suspects;
  private tidiedAt = -Infinity;
  private auditedAt = monotonicTime();
  private isResting = false;
  private isStopped = false;
  private readonly unwatch: () => void;

  constructor(
    private readonly reader: Reader,
    private readonly membership: Membership,
    private readonly presence: Presence,
    private readonly lease: number,
    private readonly listener: PatrolListener,
  ) {
    this.suspects = new Suspects(lease);
    this.unwatch = reader.ledger.link.watch((state) => {
      if (state === 'down') this.suspects.noteOutage();
      // Others may be counting down on this worker, so it shows life at once.
      else if (this.isResting) this.alarm.ringWithin(0);
    });
  }

  /** Runs one round and schedules the next. Never rejects. */
  async round(): Promise<void> {
    this.isResting = false;
    let interval = Math.min(BEAT_INTERVAL, this.lease / 4);
    try {
      const now = await this.membership.act(() => this.beat());
      if (!this.isStopped) await this.keepHouse(this.suspects.isSettled(now));
      interval = Math.min(interval, Math.max(this.suspects.nextVerdictIn, SHORTEST_INTERVAL));
    } catch (error) {
      if (isPassing(error)) this.suspects.noteOutage();
      if (!this.isStopped) this.listener.failed(toError(error));
    }
    this.isResting = true;
    if (!this.isStopped) this.alarm.ringWithin(interval);
  }

  stop(): void {
    this.isStopped = true;
    this.alarm.clear();
    this.unwatch();
  }

  /** Gives Redis's time. */
  private async beat(): Promise<number> {
    const { ledger } = this.reader;
    const { name } = this.membership;
    const { channel } = this.presence;
    const [now, paused, present, dueIn, scheduledIn, suspects] = await ledger.run<BeatReply>(
      'beat',
      name,
      [channel],
    );
    if (this.isStopped) return now;
    if (!present) this.presence.restore(ledger.key);
    if (scheduledIn >= 0) this.reader.expectScheduled?.(scheduledIn);
    this.listener.beat(paused === 1, dueIn);

    const sightings = suspects.map(([suspect, seen]): Sighting => [suspect.toString(), seen]);
    for (const dead of this.suspects.review(now, sightings)) {
      this.report(await ledger.run('rescue', name, [channel, ...dead]));
    }
    return now;
  }

  private async keepHouse(mayAdopt: boolean): Promise<void> {
    const now = monotonicTime();
    const { membership, reader, lease } = this;
    if (now - this.auditedAt > lease / 3) {
      this.auditedAt = now;
      await membership.audit();
    }
    if (
      reader.tidy &&
      (this.hasWorked || now - this.tidiedAt > Math.min(TIDY_INTERVAL, lease / 2))
    ) {
      this.hasWorked = false;
      this.tidiedAt = now;
      this.report(await membership.act(() => reader.tidy!(mayAdopt)));
    }
  }

  private report(recovered: number): void {
    if (recovered > 0) this.listener.recovered(recovered);
  }
}
