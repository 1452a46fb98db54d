/** Fetch what the handler gets through in this many milliseconds: a few round trips' worth. */
const HORIZON = 25;
const MOST_MESSAGES = 2_000;
const MOST_BYTES = 8 * 1024 * 1024;

/** How many messages to hold beyond the running ones: hundreds if fast, none if slow. */
export class Prefetch {
  /** Milliseconds a slot is busy for. Taken to be long until one has been measured. */
  private slotTime = Infinity;
  private messageSize = 1;

  /** @param width Messages that can run at once. */
  constructor(private readonly width: number) {}

  get count(): number {
    const byTime = (this.width * HORIZON) / this.slotTime;
    return Math.floor(Math.min(byTime, MOST_BYTES / this.messageSize, MOST_MESSAGES));
  }

  recordRun(duration: number): void {
    const isFirst = this.slotTime === Infinity;
    this.slotTime = isFirst ? duration : this.slotTime + (duration - this.slotTime) / 8;
  }

  /** Believes a rise at once and a fall slowly, since only one of the two can exhaust memory. */
  recordSize(averageBytes: number): void {
    this.messageSize = Math.max(averageBytes, this.messageSize * 0.75, 1);
  }

  /** Forgets the measured speed, once it has proved wrong. */
  reset(): void {
    this.slotTime = Infinity;
  }
}
