import type { JobHandlerOptions } from '../../queues/job/job-options.js';
import type { Clock } from '../../support/clock.js';
import { RateWindow } from './rate-window.js';

export type Limits = Pick<JobHandlerOptions, 'rateLimit' | 'globalConcurrency' | 'perKey'>;

/** Counts the jobs of one name against the limits of whichever handler asks. `''` is no key. */
export class MemoryLimits {
  /** Milliseconds until a refusal since the last `use` ends by itself. */
  retryIn = Infinity;
  private limits: Limits = {};
  private active = 0;
  private readonly running = new Map<string, number>();
  private readonly windows = new Map<string, RateWindow>();

  constructor(private readonly clock: Clock) {}

  use(limits: Limits): void {
    this.limits = limits;
    this.retryIn = Infinity;
  }

  /** How many more may start, whatever their keys. */
  get room(): number {
    const { globalConcurrency = Infinity, rateLimit } = this.limits;
    return Math.max(Math.min(globalConcurrency - this.active, this.roomIn('', rateLimit)), 0);
  }

  /** Gives whether a job of this key may start and, if so, counts it. */
  admit(key: string): boolean {
    const { rateLimit, perKey: { concurrency = Infinity, rateLimit: ofKey } = {} } = this.limits;
    const running = this.running.get(key) ?? 0;
    if (key !== '' && (running >= concurrency || this.roomIn(key, ofKey) === 0)) return false;
    if (rateLimit) this.windowOf('').grant(1);
    if (key !== '' && ofKey) this.windowOf(key).grant(1);
    this.running.set(key, running + 1);
    this.active++;
    return true;
  }

  release(key: string): void {
    this.running.set(key, this.running.get(key)! - 1);
    this.active--;
  }

  private roomIn(key: string, limit: Limits['rateLimit']): number {
    const [room, retryIn] = limit ? this.windowOf(key).room(limit) : [Infinity, 0];
    if (room === 0) this.retryIn = Math.min(this.retryIn, retryIn);
    return room;
  }

  private windowOf(key: string): RateWindow {
    if (!this.windows.has(key)) this.windows.set(key, new RateWindow(this.clock));
    return this.windows.get(key)!;
  }
}
