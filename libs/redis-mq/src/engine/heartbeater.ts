import type { Connections } from '../redis/connections.js';
import { type Check, IdleMonitor } from '../redis/idle-monitor.js';
import type { QueueKey } from '../redis/queue-key.js';
import { Waiter, waitForEntry } from '../redis/waiter.js';
import { Timer } from '../support/clock.js';
import { monotonicTime } from '../support/real-time.js';

/** The first heartbeat after a rest lets the fetch that ended it go first. */
const WAKING_DELAY = 100;
/** A rest ends by itself for housekeeping: soon after work, and then less and less often. */
const REVIEW_DELAY = { afterWork: 5_000, atStart: 60_000, longest: 300_000 };
/** A rest reckons Redis's time from the heartbeat before it, so that must have been quick. */
const QUICK_HEARTBEAT = 500;

/** What came of one heartbeat. */
export interface Beat {
  /** Milliseconds until the next. */
  readonly nextIn: number;
  /** Set if nothing is under way in the queue, so that these checks can take the place of heartbeats. */
  readonly rest?: { readonly checks: Check[]; readonly lastSignal: Buffer };
}

/** A reader of one key. */
export interface Reader {
  readonly queue: QueueKey;
  /** Never rejects. */
  beat(mayRest: boolean): Promise<Beat>;
  /** Whether it holds nothing, and will learn of a new message with no fetch. */
  isIdle(): boolean;
  /** A rest has ended, so there may be something to fetch. */
  wake(): void;
}

interface Schedule {
  /** `Infinity` during a heartbeat or a rest. */
  dueAt: number;
  /** Whether anything has happened in the queue since the last heartbeat began. */
  wasActive: boolean;
  reviewAt: number;
  reviewDelay: number;
  /** Waits for the wake-up signal during a rest. */
  readonly signal: Waiter;
  endRest?: () => void;
}

/**
 * Sends the heartbeats of all the readers of a process, while their queues are in use. Otherwise a reader rests: the idle
 * monitor keeps its lease, and a message, the queue's wake-up signal or a failed check wakes it.
 */
export class Heartbeater {
  private readonly schedules = new Map<Reader, Schedule>();
  private readonly timer = new Timer(() => this.beatDue());
  private readonly monitor: IdleMonitor;

  constructor(private readonly connections: Connections) {
    this.monitor = new IdleMonitor(connections);
    connections.main.watch((state) => {
      for (const reader of this.schedules.keys()) {
        this.wake(reader);
        // Other workers may take this one for dead by now.
        if (state === 'up') this.hasten(reader);
      }
    });
  }

  /** Resolves after the first heartbeat. Never rejects. */
  add(reader: Reader): Promise<void> {
    const reviewDelay = REVIEW_DELAY.atStart;
    const reviewAt = monotonicTime() + reviewDelay;
    const signal = new Waiter(this.connections, reader.queue.key, () => this.wake(reader));
    const schedule = { dueAt: Infinity, wasActive: false, reviewAt, reviewDelay, signal };
    this.schedules.set(reader, schedule);
    return this.beat(reader, schedule);
  }

  remove(reader: Reader): void {
    const schedule = this.schedules.get(reader);
    schedule?.endRest?.();
    schedule?.signal.close();
    this.schedules.delete(reader);
    if (this.schedules.size === 0) this.timer.clear();
  }

  isResting(reader: Reader): boolean {
    return this.schedules.get(reader)?.endRest !== undefined;
  }

  /** Sends the next heartbeat now, unless one is under way or the reader rests. */
  hasten(reader: Reader): void {
    const schedule = this.schedules.get(reader);
    if (schedule && schedule.dueAt < Infinity) this.plan(schedule, 0);
  }

  /** Call when something has happened in the queue. It ends a rest. */
  noteActivity(reader: Reader, hasFetched: boolean = false): void {
    const schedule = this.schedules.get(reader);
    if (!schedule) return;
    schedule.wasActive = true;
    if (hasFetched) planReview(schedule, REVIEW_DELAY.afterWork);
    if (!schedule.endRest) return;
    schedule.endRest();
    schedule.endRest = undefined;
    schedule.signal.cancel();
    this.plan(schedule, WAKING_DELAY);
  }

  private plan(schedule: Schedule, delay: number): void {
    schedule.dueAt = monotonicTime() + delay;
    this.timer.fireWithin(delay);
  }

  private beatDue(): void {
    const now = monotonicTime();
    let nextAt = Infinity;
    for (const [reader, schedule] of this.schedules) {
      if (schedule.dueAt <= now) void this.beat(reader, schedule);
      else nextAt = Math.min(nextAt, schedule.dueAt);
    }
    this.timer.fireWithin(nextAt - now);
  }

  private async beat(reader: Reader, schedule: Schedule): Promise<void> {
    const startedAt = monotonicTime();
    const isQuiet = (): boolean => !schedule.wasActive && reader.isIdle();
    const mayRest = isQuiet();
    schedule.dueAt = Infinity;
    schedule.wasActive = false;
    const { nextIn, rest } = await reader.beat(mayRest);
    if (!this.schedules.has(reader)) return;
    const isQuick = monotonicTime() - startedAt < QUICK_HEARTBEAT;
    if (rest && isQuick && isQuiet()) this.rest(reader, schedule, rest);
    else this.plan(schedule, nextIn);
  }

  private rest(reader: Reader, schedule: Schedule, rest: NonNullable<Beat['rest']>): void {
    if (monotonicTime() >= schedule.reviewAt)
      planReview(schedule, Math.min(2 * schedule.reviewDelay, REVIEW_DELAY.longest));
    const wake = (): void => this.wake(reader);
    schedule.endRest = this.monitor.add({ checks: rest.checks, reviewAt: schedule.reviewAt, wake });
    schedule.signal.wait(waitForEntry(reader.queue.keyOf('bell'), rest.lastSignal));
  }

  private wake(reader: Reader): void {
    if (!this.isResting(reader)) return;
    this.noteActivity(reader);
    reader.wake();
  }
}

function planReview(schedule: Schedule, delay: number): void {
  schedule.reviewDelay = delay;
  schedule.reviewAt = monotonicTime() + delay;
}
