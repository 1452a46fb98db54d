import { Timer } from '../../support/clock.js';
import { toError } from '../../message/errors.js';
import { monotonicTime } from '../../support/real-time.js';
import { isTransient } from '../../redis/errors.js';
import * as lua from './lua.generated.js';
import type { Presence } from '../../redis/presence.js';
import type { Registration } from './registration.js';
import type { Fetcher } from './fetcher.js';
import { type Suspect, FailureDetector } from './failure-detector.js';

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

/** What a heartbeat tells its source. */
export interface HeartbeatListener {
  beat(paused: boolean, dueIn: number): void;
  /** A delayed send into the queue is due in this many ms. */
  scheduled(dueIn: number): void;
  recovered(count: number): void;
  failed(error: Error): void;
}

/** A worker's background round: renew its lease, recover the messages of dead workers, and tidy up. */
export class Heartbeat {
  /** Set by the source when it fetches messages; an idle worker needs less housekeeping. */
  hasWorked = false;
  private readonly timer = new Timer(() => void this.round());
  private readonly detector: FailureDetector;
  private tidiedAt = -Infinity;
  private auditedAt = monotonicTime();
  private isBetweenRounds = false;
  private isStopped = false;
  private readonly unwatch: () => void;

  constructor(
    private readonly fetcher: Fetcher,
    private readonly registration: Registration,
    private readonly presence: Presence,
    private readonly lease: number,
    private readonly listener: HeartbeatListener,
  ) {
    this.detector = new FailureDetector(lease);
    this.unwatch = fetcher.ledger.queue.connection.watch((state) => {
      if (state === 'down') this.detector.noteOutage();
      // Others may suspect this worker by now, so it sends a heartbeat at once.
      else if (this.isBetweenRounds) this.timer.fireWithin(0);
    });
  }

  /** Runs one round and schedules the next. Never rejects. */
  async round(): Promise<void> {
    this.isBetweenRounds = false;
    let interval = Math.min(BEAT_INTERVAL, this.lease / 4);
    try {
      const now = await this.registration.act(() => this.beat());
      if (!this.isStopped) await this.tidy(this.detector.isSettled(now));
      interval = Math.min(interval, Math.max(this.detector.nextDecisionIn, SHORTEST_INTERVAL));
    } catch (error) {
      if (isTransient(error)) this.detector.noteOutage();
      if (!this.isStopped) this.listener.failed(toError(error));
    }
    this.isBetweenRounds = true;
    if (!this.isStopped) this.timer.fireWithin(interval);
  }

  stop(): void {
    this.isStopped = true;
    this.timer.clear();
    this.unwatch();
  }

  /** Gives Redis's time. */
  private async beat(): Promise<number> {
    const { ledger } = this.fetcher;
    const { name } = this.registration;
    const { channel } = this.presence;
    const [now, paused, present, dueIn, scheduledIn, suspects] = await ledger.run<BeatReply>(
      lua.heartbeat,
      [channel],
      name,
    );
    if (this.isStopped) return now;
    if (!present) this.presence.restore(ledger.queue.key);
    if (scheduledIn >= 0) this.listener.scheduled(scheduledIn);
    this.listener.beat(paused === 1, dueIn);

    const suspected = suspects.map(([suspect, seen]): Suspect => [suspect.toString(), seen]);
    for (const dead of this.detector.review(now, suspected)) {
      this.report(await ledger.run(lua.reap, [channel, ...dead], name));
    }
    return now;
  }

  private async tidy(mayAdopt: boolean): Promise<void> {
    const now = monotonicTime();
    const { registration, fetcher, lease } = this;
    if (now - this.auditedAt > lease / 3) {
      this.auditedAt = now;
      await registration.audit();
    }
    if (
      fetcher.tidy &&
      (this.hasWorked || now - this.tidiedAt > Math.min(TIDY_INTERVAL, lease / 2))
    ) {
      this.hasWorked = false;
      this.tidiedAt = now;
      this.report(await registration.act(() => fetcher.tidy!(mayAdopt)));
    }
  }

  private report(recovered: number): void {
    if (recovered > 0) this.listener.recovered(recovered);
  }
}
