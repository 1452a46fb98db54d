import { monotonicTime } from '../../support/real-time.js';

const SHORTEST_LIFE = 1_000;
/** A reading lives this many times as long as it took, so a slow one is made less often. */
const REST_FACTOR = 4;
const LONGEST_LIFE = 10_000;

/** Gives every caller the same recent answer, or failure, so that more tabs are no more load. */
export class SharedReading<Value> {
  private current: { value: Promise<Value>; expiresAt: number } | undefined;

  constructor(private readonly read: () => Promise<Value>) {}

  get(): Promise<Value> {
    const startedAt = monotonicTime();
    if (this.current && startedAt < this.current.expiresAt) return this.current.value;
    const reading = {
      expiresAt: Infinity,
      value: this.read().finally(() => {
        const now = monotonicTime();
        const rest = Math.max((now - startedAt) * REST_FACTOR, SHORTEST_LIFE);
        reading.expiresAt = now + Math.min(rest, LONGEST_LIFE);
      }),
    };
    this.current = reading;
    return reading.value;
  }

  /** Makes the next caller read afresh. */
  forget(): void {
    this.current = undefined;
  }
}
