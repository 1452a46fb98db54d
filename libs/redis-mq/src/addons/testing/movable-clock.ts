import type { Clock, ServerClock } from '../../support/clock.js';
import { setTimeout, clearTimeout } from '../../support/real-time.js';
import { MAX_TIMER } from '../../support/rules.js';
import { removeFrom } from './multi-map.js';

interface Timer {
  readonly at: number;
  readonly callback: () => void;
}

/** The system's time, or a frozen one, plus whatever a test has skipped. */
export class MovableClock implements Clock, ServerClock {
  readonly isKnown = true;
  /** How many timers have fired. */
  firedCount = 0;
  /** The timers by time, and then in the order in which they were set. */
  private readonly timers: Timer[] = [];
  private readonly frozenAt: number | undefined;
  private skipped = 0;
  private realTimer: NodeJS.Timeout | undefined;

  constructor(isFrozen: boolean) {
    this.frozenAt = isFrozen ? Date.now() : undefined;
  }

  /** Milliseconds until the next timer: 0 if one is due, `Infinity` if there is none. */
  get nextIn(): number {
    return Math.max((this.timers[0]?.at ?? Infinity) - this.now(), 0);
  }

  now(): number {
    return (this.frozenAt ?? Date.now()) + this.skipped;
  }

  earliest(): number {
    return this.now();
  }

  latest(): number {
    return this.now();
  }

  after(delay: number, callback: () => void): () => void {
    return this.at(this.now() + delay, callback);
  }

  /** Like `after`. A past time fires soon, ahead of later ones. */
  at(time: number, callback: () => void): () => void {
    const timer = { at: time, callback };
    const place = this.timers.findLastIndex((other) => other.at <= time) + 1;
    this.timers.splice(place, 0, timer);
    if (place === 0) this.arm();
    return () => removeFrom(this.timers, timer);
  }

  /** Moves the time on, and fires what is due by then. */
  skip(duration: number): void {
    this.skipped += duration;
    while (this.nextIn === 0) {
      this.firedCount++;
      this.timers.shift()!.callback();
    }
    this.arm();
  }

  private arm(): void {
    clearTimeout(this.realTimer);
    const { nextIn } = this;
    if (nextIn > (this.frozenAt === undefined ? MAX_TIMER : 0)) return;
    // A message scheduled for tomorrow must not keep the test runner alive.
    this.realTimer = setTimeout(() => this.skip(0), nextIn).unref();
  }
}
