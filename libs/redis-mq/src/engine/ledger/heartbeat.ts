import { isTransient } from '../../redis/errors.js';
import { type Check, CHECK_INTERVAL, nothingDueBefore } from '../../redis/lookout.js';
import type { Presence } from '../../redis/presence.js';
import { runInSteps } from '../../redis/queue-key.js';
import { within } from '../../support/clock.js';
import { monotonicTime } from '../../support/real-time.js';
import type { Round } from '../rounds.js';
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
  cancelled: Buffer[] | null,
  quiet?: [heartbeat: Buffer, lastBellEntry: Buffer],
];

/** What a heartbeat tells its source. */
export interface HeartbeatListener {
  beat(sentAt: number, paused: boolean, dueIn: number): void;
  /** The lease was renewed at rest. */
  renewed(sentAt: number): void;
  /** A delayed send into the queue is due in this many ms. */
  scheduled(dueIn: number): void;
  cancelled(tokens: string[]): void;
  recovered(count: number): void;
  failed(error: unknown): void;
}

/** A worker's background round: renew its lease, recover the messages of dead workers, and start its housekeeping. */
export class Heartbeat {
  private readonly detector: FailureDetector;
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
    });
  }

  /** Never rejects. */
  async round(mayRest: boolean): Promise<Round> {
    let interval = Math.min(BEAT_INTERVAL, this.lease / 4);
    let rest: Round['rest'];
    const startedAt = monotonicTime();
    try {
      const [now, quiet] = await this.registration.act(() =>
        this.beat(mayRest && this.lease / 4 >= BEAT_INTERVAL),
      );
      if (this.mayBeCancelled) interval = Math.min(interval, CANCEL_INTERVAL);
      if (!this.isStopped)
        await within(interval / 3, this.housekeeper.run(this.detector.isSettled(now)));
      if (!this.housekeeper.isRunning) rest = quiet;
      // Counted from the start, so that the round after a stall comes at once.
      interval = Math.min(
        Math.max(startedAt + interval - monotonicTime(), 0),
        Math.max(this.detector.nextDecisionIn, SHORTEST_INTERVAL),
      );
    } catch (error) {
      if (isTransient(error)) this.detector.noteOutage();
      this.listener.failed(error);
    }
    return { nextIn: interval, rest };
  }

  stop(): void {
    this.isStopped = true;
    this.unwatch();
  }

  private async beat(mayRest: boolean): Promise<[now: number, rest?: Round['rest']]> {
    const { ledger, presence, listener } = this;
    const channel = presence?.channel ?? '';
    const sentAt = monotonicTime();
    const reply = await ledger.run<BeatReply>(
      lua.heartbeat,
      [channel, Number(mayRest)],
      this.registration.name,
    );
    const [now, paused, present, dueIn, scheduledIn, found, cancelled, quiet] = reply;
    if (this.isStopped) return [now];
    if (this.registration.deliveries.size > 0) presence?.keepAlive(ledger.queue.key);
    if (!present) presence?.restore(ledger.queue.key);
    if (scheduledIn >= 0) listener.scheduled(scheduledIn);
    listener.beat(sentAt, paused === 1, dueIn);
    this.mayBeCancelled = Boolean(cancelled) && this.registration.deliveries.size > 0;
    if (cancelled?.length) listener.cancelled(cancelled.map(String));

    const suspects = found.map(([name, seen, other]) => ({
      name: String(name),
      seen,
      wasOnOtherServer: other === 1,
    }));
    for (const { name, seen } of this.detector.review(now, suspects)) {
      listener.recovered(await runInSteps(() => ledger.run(lua.reap, [channel, name, seen])));
    }
    return [now, quiet && { checks: this.checksAfter(reply, sentAt), lastBellEntry: quiet[1] }];
  }

  /** This release rings the bell for all of these changes. Release 0.1.0 does not, and nor does a flush. */
  private checksAfter(
    [now, paused, , dueIn, scheduledIn, , , quiet]: BeatReply,
    beatAt: number,
  ): Check[] {
    const { ledger, registration, presence, listener } = this;
    const heartbeat = JSON.parse(quiet![0].toString()) as object;
    let sentAt = beatAt;
    const renewal: Check = {
      isRenewal: true,
      interval: Math.min(CHECK_INTERVAL.usual, this.lease / 4),
      command() {
        void presence?.show(ledger.queue.key);
        sentAt = monotonicTime();
        // Reckoned from when the heartbeat left, so never earlier than Redis's time.
        const seen = now + Math.ceil(sentAt - beatAt);
        return [
          'hset',
          ledger.keyOf('workers'),
          registration.name,
          JSON.stringify({ ...heartbeat, seen }),
        ];
      },
      isAsBefore(added: number) {
        if (added === 0) listener.renewed(sentAt);
        else registration.noteForgotten();
        return added === 0;
      },
    };
    const pause: Check = {
      command: () => ['hexists', ledger.keyOf('state'), 'paused'],
      isAsBefore: Boolean,
      interval: CHECK_INTERVAL.short,
    };
    return [
      renewal,
      { absent: ledger.keyOf('held') },
      paused ? pause : nothingDueBefore(ledger.keyOf('due'), now, dueIn),
      ...(ledger.queue.kind.contentOfScheduled
        ? [nothingDueBefore(ledger.keyOf('schedule'), now, scheduledIn)]
        : []),
    ];
  }
}
