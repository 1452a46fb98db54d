import { Timer, type Clock } from '../../support/clock.js';
import type { RateLimiter } from './source.js';

/** The starts that a rate limit has granted this process. They are asked for just in time. */
export class Permits {
  available = 0;
  /** Whether an answer is on its way. */
  isAwaited = false;
  private isAsking = false;
  private readonly timer: Timer;
  private isClosed = false;

  constructor(
    private readonly limiter: RateLimiter,
    clock: Clock,
    private readonly onChange: () => void,
  ) {
    this.timer = new Timer(() => this.finishAsking(), clock);
  }

  async ask(count: number): Promise<void> {
    if (this.isAsking) return;
    this.isAsking = this.isAwaited = true;
    const [granted, retryIn] = await this.limiter.acquire(count);
    this.isAwaited = false;
    if (this.isClosed) return;
    if (granted === 0) return (this.timer.fireWithin(retryIn), this.onChange());
    this.available = granted;
    this.finishAsking();
    // A permit saved for later would let starts bunch up beyond the limit.
    this.available = 0;
  }

  close(): void {
    this.isClosed = true;
    this.timer.clear();
  }

  private finishAsking(): void {
    this.isAsking = false;
    this.onChange();
  }
}
