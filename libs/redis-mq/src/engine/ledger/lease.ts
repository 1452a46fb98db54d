import { Timer } from '../../support/clock.js';
import { monotonicTime } from '../../support/real-time.js';

/** The holder gives up this share of its lease early, so that it has stopped before another may start. */
const MARGIN = 0.1;

/** The lease of a worker whose messages must not run in two places, by its own clock. */
export class Lease {
  private endsAt = -Infinity;
  private readonly timer = new Timer(() => this.check());

  /** @param onEnd Called whenever the lease is found to be over. */
  constructor(
    private readonly duration: number,
    private readonly onEnd: () => void,
  ) {}

  /** @param sentAt When the heartbeat left, since Redis may have run it at any time after. */
  renew(sentAt: number): void {
    this.endsAt = sentAt + this.duration * (1 - MARGIN);
    this.check();
  }

  /** Gives whether the lease still holds. */
  check(now: number = monotonicTime()): boolean {
    if (now >= this.endsAt) this.onEnd();
    else if (!this.timer.isSet) this.timer.fireWithin(this.endsAt - now);
    return now < this.endsAt;
  }

  close(): void {
    this.endsAt = -Infinity;
    this.timer.clear();
  }
}
