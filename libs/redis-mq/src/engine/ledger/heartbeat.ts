import { isTransient } from '../../redis/errors.js';
import type { Presence } from '../../redis/presence.js';
import { runInSteps } from '../../redis/queue-key.js';
import { Timer, within } from '../../support/clock.js';
import { monotonicTime } from '../../support/real-time.js';
import { FailureDetector } from './failure-detector.js';
import type { Housekeeper } from './housekeeper.js';
import type { Ledger } from './ledger.js';
import * as lua from './lua.generated.js';
import type { Registration } from './registration.js';

/** With the grace period of the failure detector, this bounds the takeover from a killed worker to 2.5 s. */
const BEAT_INTERVAL = 750;
/** A heartbeat is also how a worker learns that a message it runs is cancelled. */
const CANCEL_INTERVAL = 250;
const SHORTEST_INTERVAL = 20;

type BeatReply = [
  now: number,
  paused: number,
  present: number,
  dueIn: number,
  scheduledIn: number,
  suspects: [name: Buffer, seen: number, wasOnOtherServer: number][],
  cancelled?: Buffer[],
];

/** What a heartbeat tells its source. */
export interface HeartbeatListener {
  beat(sentAt: number, paused: boolean, dueIn: number): void;
  /** A delayed send into the queue is due in this many ms. */
  scheduled(dueIn: number): void;
  cancelled(tokens: string[]): void;
  recovered(count: number): void;
  failed(error: unknown): void;
}

/** A worker's background round: renew its lease, recover the messages of dead workers, and start its housekeeping. */
export class Heartbeat {
  private readonly timer = new Timer(() => void this.round());
  private readonly detector: FailureDetector;
  private isBetweenRounds = false;
  private isStopped = false;
  private mayBeCancelled = false;
  private readonly unwatch: () => void;

  constructor(
    private readonly ledger: Ledger,
    private readonly registration: Registration,
    private readonly housekeeper: Housekeeper,
    private readonly presence: Presence | undefined,
    private readonly lease: number,
    private readonly listener: HeartbeatListener,
  ) {
    this.detector = new FailureDetector(lease);
    this.unwatch = ledger.queue.connection.watch((state) => {
      if (state === 'down') this.detector.noteOutage();
      // Others may suspect this worker by now, so it sends a heartbeat at once.
      else if (this.isBetweenRounds) this.timer.fireWithin(0);
    });
  }

  /** Runs one round and schedules the next. Never rejects. */
  async round(): Promise<void> {
    this.isBetweenRounds = false;
    let interval = Math.min(BEAT_INTERVAL, this.lease / 4);
    const startedAt = monotonicTime();
    try {
      const now = await this.registration.act(() => this.beat());
      if (this.mayBeCancelled) interval = Math.min(interval, CANCEL_INTERVAL);
      if (!this.isStopped)
        await within(interval / 3, this.housekeeper.run(this.detector.isSettled(now)));
      // Counted from the start, so that the round after a stall comes at once.
      interval = Math.min(
        Math.max(startedAt + interval - monotonicTime(), 0),
        Math.max(this.detector.nextDecisionIn, SHORTEST_INTERVAL),
      );
    } catch (error) {
      if (isTransient(error)) this.detector.noteOutage();
      this.listener.failed(error);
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
    const { ledger, presence, listener } = this;
    const channel = presence?.channel ?? '';
    const sentAt = monotonicTime();
    const [now, paused, present, dueIn, scheduledIn, found, cancelled] =
      await ledger.run<BeatReply>(lua.heartbeat, [channel], this.registration.name);
    if (this.isStopped) return now;
    if (!present) presence?.restore(ledger.queue.key);
    if (scheduledIn >= 0) listener.scheduled(scheduledIn);
    listener.beat(sentAt, paused === 1, dueIn);
    this.mayBeCancelled = cancelled !== undefined && this.registration.deliveries.size > 0;
    if (cancelled?.length) listener.cancelled(cancelled.map(String));

    const suspects = found.map(([name, seen, other]) => ({
      name: String(name),
      seen,
      wasOnOtherServer: other === 1,
    }));
    for (const { name, seen } of this.detector.review(now, suspects)) {
      listener.recovered(await runInSteps(() => ledger.run(lua.reap, [channel, name, seen])));
    }
    return now;
  }
}
