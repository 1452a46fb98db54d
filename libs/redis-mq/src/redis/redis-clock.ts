import type { Redis } from 'ioredis';
import type { ServerClock } from '../support/clock.js';
import { monotonicTime, wallTime } from '../support/real-time.js';

/** Two clocks drift apart by a few milliseconds at most in this time. */
const READING_LIFETIME = 60_000;
/** A reading that took longer is tried again, since a process that is starting is slow to see a reply. */
const QUICK_READING = 2;
const MOST_TRIES = 3;

/** Follows Redis's clock with the monotonic one, so that a wall clock which is wrong, or steps, changes nothing. */
export class RedisClock implements ServerClock {
  /** The bounds on Redis's time less `monotonicTime`. */
  private offset: { least: number; most: number } | undefined;
  private readAt = -Infinity;

  get isKnown(): boolean {
    return this.offset !== undefined;
  }

  get isStale(): boolean {
    return monotonicTime() - this.readAt > READING_LIFETIME;
  }

  earliest(): number {
    return this.offset ? Math.floor(monotonicTime() + this.offset.least) : wallTime();
  }

  latest(): number {
    return this.offset ? Math.ceil(monotonicTime() + this.offset.most) : wallTime();
  }

  /** Asks a server for its time, and resolves at the first answer. Never rejects. */
  async read(node: Redis, triesLeft: number = MOST_TRIES, best: number = Infinity): Promise<void> {
    const sentAt = monotonicTime();
    const reply = await node.time().catch(() => undefined);
    if (!reply) return;
    const duration = (this.readAt = monotonicTime()) - sentAt;
    if (duration < best) {
      const time = Number(reply[0]) * 1_000 + Number(reply[1]) / 1_000;
      this.offset = { least: time - this.readAt, most: time - sentAt };
    }
    if (duration > QUICK_READING && triesLeft > 1)
      void this.read(node, triesLeft - 1, Math.min(duration, best));
  }
}
