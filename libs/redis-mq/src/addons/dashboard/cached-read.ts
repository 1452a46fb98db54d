import { monotonicTime } from '../../support/real-time.js';

const MIN_TTL = 1_000;
/** A result is cached for this many times as long as it took, so a slow read runs less often. */
const TTL_FACTOR = 4;
const MAX_TTL = 10_000;

/** Gives every caller the same recent answer, or failure, so that more tabs add no load on Redis. */
export class CachedRead<Value> {
  private current: { value: Promise<Value>; expiresAt: number } | undefined;

  constructor(private readonly read: () => Promise<Value>) {}

  get(): Promise<Value> {
    const startedAt = monotonicTime();
    if (this.current && startedAt < this.current.expiresAt) return this.current.value;
    const entry = {
      expiresAt: Infinity,
      value: this.read().finally(() => {
        const now = monotonicTime();
        const ttl = Math.max((now - startedAt) * TTL_FACTOR, MIN_TTL);
        entry.expiresAt = now + Math.min(ttl, MAX_TTL);
      }),
    };
    this.current = entry;
    return entry.value;
  }

  /** Makes the next caller read afresh. */
  invalidate(): void {
    this.current = undefined;
  }
}
