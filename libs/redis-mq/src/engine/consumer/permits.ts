import { Timer, type Clock } from '../../support/clock.js';
import type { RateLimiter } from './source.js';

/** The starts that a rate limit has granted this process. They are asked for just in time. */
export class Permits {
  available = 0;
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
    this.isAsking = true;
    const [granted, retryIn] = await this.limiter.acquire(count);
    if (this.isClosed) return;
    if (granted === 0) return this.timer.fireWithin(retryIn);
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
