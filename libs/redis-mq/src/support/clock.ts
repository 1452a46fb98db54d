import { setTimeout, clearTimeout, monotonicTime } from './real-time.js';
import { MAX_TIMER } from './rules.js';

/** Measures waits. The testing kit brings one that can be moved. */
export interface Clock {
  /** Milliseconds that never jump, from no particular start. */
  now(): number;
  /** Returns the function that cancels the call. */
  after(delay: number, callback: () => void): () => void;
}

/** The time where the messages are kept, in epoch milliseconds. A process can know it only to within a round trip. */
export interface ServerClock {
  /** Until this is set, the process's own wall clock stands in. */
  readonly isKnown: boolean;
  /** It is at least this late. */
  earliest(): number;
  /** It is no later than this. */
  latest(): number;
}

export const systemClock: Clock = {
  now: monotonicTime,
  after(delay, callback) {
    const timer = setTimeout(callback, Math.min(delay, MAX_TIMER));
    return () => clearTimeout(timer);
  },
};

/** One pending call at most, which can be made earlier but never later. */
export class Timer {
  private dueAt = Infinity;
  private cancel: (() => void) | undefined;

  constructor(
    private readonly fire: () => void,
    private readonly clock: Clock = systemClock,
  ) {}

  get isSet(): boolean {
    return this.dueAt < Infinity;
  }

  fireWithin(delay: number): void {
    const dueAt = this.clock.now() + delay;
    if (dueAt >= this.dueAt) return;
    this.clear();
    this.dueAt = dueAt;
    this.cancel = this.clock.after(delay, () => {
      this.dueAt = Infinity;
      this.fire();
    });
  }

  clear(): void {
    this.cancel?.();
    this.dueAt = Infinity;
  }
}

/** Waits for `work`, but no longer than `limit` ms. Gives `undefined` if time ran out. */
export async function within<Result>(
  limit: number,
  work: Promise<Result>,
  clock: Clock = systemClock,
): Promise<Result | undefined> {
  let cancel: (() => void) | undefined;
  const expiry = new Promise<undefined>((resolve) => {
    cancel = clock.after(Math.max(limit, 0), () => resolve(undefined));
  });
  try {
    return await Promise.race([work, expiry]);
  } finally {
    cancel?.();
  }
}
