import { Timer } from '../../support/clock.js';
import { monotonicTime } from '../../support/real-time.js';
import type { LeaseState } from '../consumer/source.js';

/** The holder gives up this share of its lease early, so that it has stopped before another may start. */
const MARGIN = 0.1;
/** It is in doubt for this share first, so that after a stall a heartbeat can show that nobody took over. */
const DOUBT = 0.05;

/** The lease of a worker whose messages must not run in two places, by its own clock. */
export class Lease {
  private doubtAt = -Infinity;
  private endsAt = -Infinity;
  private readonly timer = new Timer(() => this.check());

  /** @param onEnd Called whenever the lease is found to be over. */
  constructor(
    private readonly duration: number,
    private readonly onEnd: () => void,
  ) {}

  /** @param sentAt When the heartbeat left, since Redis may have run it at any time after. */
  renew(sentAt: number): void {
    this.doubtAt = sentAt + this.duration * (1 - MARGIN - DOUBT);
    if (monotonicTime() < this.doubtAt) this.endsAt = Infinity;
    this.check();
  }

  check(now: number = monotonicTime()): LeaseState {
    const isHeld = now < this.doubtAt;
    if (!isHeld) this.endsAt = Math.min(this.endsAt, now + this.duration * DOUBT);
    if (now >= this.endsAt) {
      this.onEnd();
      return 'over';
    }
    if (!isHeld) this.timer.fireWithin(this.endsAt - now);
    else if (!this.timer.isSet) this.timer.fireWithin(this.doubtAt - now);
    return isHeld ? 'held' : 'in doubt';
  }

  close(): void {
    this.doubtAt = this.endsAt = -Infinity;
    this.timer.clear();
  }
}
