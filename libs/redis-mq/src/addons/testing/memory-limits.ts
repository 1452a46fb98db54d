import type { JobHandlerOptions } from '../../queues/job/job-options.js';
import type { Clock } from '../../support/clock.js';
import { RateWindows } from './rate-windows.js';

type Limits = Pick<JobHandlerOptions, 'rateLimit' | 'globalConcurrency' | 'perKey'>;

/** Counts the jobs of one name against the limits of whichever handler asks. */
export class MemoryLimits {
  /** Milliseconds until a refusal since the last `use` ends by itself. */
  retryIn = Infinity;
  private limits: Limits = {};
  private active = 0;
  private readonly running = new Map<string, number>();
  /** The key `''` counts all jobs. */
  private readonly windows: RateWindows;

  constructor(clock: Clock) {
    this.windows = new RateWindows(clock);
  }

  use(limits: Limits): void {
    this.limits = limits;
    this.retryIn = Infinity;
  }

  /** How many more may start, whatever their keys. */
  get room(): number {
    const { globalConcurrency = Infinity, rateLimit } = this.limits;
    return Math.max(Math.min(globalConcurrency - this.active, this.roomIn('', rateLimit)), 0);
  }

  /** Whether a job of this key may start. Jobs with no key have no limit of their own. */
  allows(key: string): boolean {
    const { concurrency = Infinity, rateLimit } = this.limits.perKey ?? {};
    if (key === '') return true;
    return (this.running.get(key) ?? 0) < concurrency && this.roomIn(key, rateLimit) > 0;
  }

  countStart(key: string = ''): void {
    const { rateLimit, perKey } = this.limits;
    if (rateLimit) this.windows.grant('');
    if (key !== '' && perKey?.rateLimit) this.windows.grant(key);
    this.running.set(key, (this.running.get(key) ?? 0) + 1);
    this.active++;
  }

  countEnd(key: string = ''): void {
    this.running.set(key, this.running.get(key)! - 1);
    this.active--;
  }

  private roomIn(key: string, limit: Limits['rateLimit']): number {
    const [room, retryIn] = limit ? this.windows.room(key, limit) : [Infinity, 0];
    if (room === 0) this.retryIn = Math.min(this.retryIn, retryIn);
    return room;
  }
}
