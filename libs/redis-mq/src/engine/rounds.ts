import type { Check } from '../redis/lookout.js';
import type { QueueKey } from '../redis/queue-key.js';
import { Waiter, waitForEntry } from '../redis/waiter.js';
import { Timer } from '../support/clock.js';
import { monotonicTime } from '../support/real-time.js';

/** The first round after a rest lets the fetch that ended it go first. */
const ROUSING_DELAY = 100;
/** A rest ends by itself for housekeeping: soon after work, and then less and less often. */
const REVIEW_DELAY = { afterWork: 5_000, atStart: 60_000, longest: 300_000 };
/** A rest reckons Redis's time from the round before it, so that must have been quick. */
const QUICK_ROUND = 500;

/** What came of one round. */
export interface Round {
  /** Milliseconds until the next. */
  readonly nextIn: number;
  /** Set if nothing is under way in the queue, so that these checks can take the place of rounds. */
  readonly rest?: { readonly checks: Check[]; readonly lastBellEntry: Buffer };
}

/** A reader of one key. */
export interface Reader {
  /** Never rejects. */
  round(mayRest: boolean): Promise<Round>;
  /** Whether it holds nothing, and will learn of a new message with no fetch. */
  isIdle(): boolean;
  /** A rest has ended, so there may be something to fetch. */
  wake(): void;
}

/**
 * Runs the background rounds of a reader while its queue is in use. Otherwise the reader rests: the
 * process's lookout keeps its lease, and a message, the queue's bell or a failed check rouses it.
 */
export class Rounds {
  private readonly timer = new Timer(() => void this.run());
  private readonly bell: Waiter;
  private readonly unwatch: () => void;
  private state: 'running' | 'between' | 'stopped' = 'running';
  private endRest: (() => void) | undefined;
  private isStirred = false;
  private reviewDelay = REVIEW_DELAY.atStart;
  private reviewAt = monotonicTime() + REVIEW_DELAY.atStart;

  constructor(
    private readonly queue: QueueKey,
    private readonly reader: Reader,
  ) {
    this.bell = new Waiter(queue.keyspace.connections, queue.key, this.rouse);
    this.unwatch = queue.connection.watch((state) => {
      this.rouse();
      // Others may suspect this reader by now.
      if (state === 'up') this.runWithin(0);
    });
  }

  get isResting(): boolean {
    return this.endRest !== undefined;
  }

  /** Runs one round and arranges for the next. Never rejects. */
  async run(): Promise<void> {
    if (this.state === 'stopped') return;
    const startedAt = monotonicTime();
    const mayRest = !this.isStirred && this.reader.isIdle();
    this.state = 'running';
    this.isStirred = false;
    const { nextIn, rest } = await this.reader.round(mayRest);
    if (this.state !== 'running') return;
    this.state = 'between';
    const isQuick = monotonicTime() - startedAt < QUICK_ROUND;
    if (rest && isQuick && !this.isStirred && this.reader.isIdle()) this.rest(rest);
    else this.timer.fireWithin(nextIn);
  }

  runWithin(delay: number): void {
    if (this.state === 'between' && !this.isResting) this.timer.fireWithin(delay);
  }

  /** Call when something has happened in the queue. */
  stir(): void {
    this.isStirred = true;
    if (!this.endRest) return;
    this.endRest();
    this.endRest = undefined;
    this.bell.cancel();
    this.runWithin(ROUSING_DELAY);
  }

  /** Call when messages were fetched. */
  noteWork(): void {
    this.reviewAt = monotonicTime() + (this.reviewDelay = REVIEW_DELAY.afterWork);
    this.stir();
  }

  stop(): void {
    this.state = 'stopped';
    this.stir();
    this.timer.clear();
    this.bell.close();
    this.unwatch();
  }

  private readonly rouse = (): void => {
    if (!this.isResting) return;
    this.stir();
    this.reader.wake();
  };

  private rest({ checks, lastBellEntry }: NonNullable<Round['rest']>): void {
    const { queue, rouse } = this;
    const now = monotonicTime();
    if (now >= this.reviewAt)
      this.reviewAt =
        now + (this.reviewDelay = Math.min(2 * this.reviewDelay, REVIEW_DELAY.longest));
    this.endRest = queue.keyspace.lookout.add({ checks, reviewAt: this.reviewAt, rouse });
    this.bell.wait(waitForEntry(queue.keyOf('bell'), lastBellEntry));
  }
}
