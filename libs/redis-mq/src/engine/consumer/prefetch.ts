/** Fetch what the handler gets through in this many milliseconds: a few round trips' worth. */
const HORIZON = 25;
const MOST_MESSAGES = 2_000;

/** How many messages to hold beyond the running ones: hundreds if fast, none if slow. */
export class Prefetch {
  /** Milliseconds a slot is busy for. Taken to be long until one has been measured. */
  private slotTime = Infinity;

  /** @param width Messages that can run at once. */
  countFor(width: number, mostHeld: number = Infinity): number {
    const most = Math.min(Math.max(mostHeld - width, 0), MOST_MESSAGES);
    return Math.floor(Math.min((width * HORIZON) / this.slotTime, most));
  }

  recordRun(duration: number): void {
    const isFirst = this.slotTime === Infinity;
    this.slotTime = isFirst ? duration : this.slotTime + (duration - this.slotTime) / 8;
  }

  /** Forgets the measured speed, once it has proved wrong. */
  reset(): void {
    this.slotTime = Infinity;
  }
}
