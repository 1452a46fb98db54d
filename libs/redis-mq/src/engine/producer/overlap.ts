/**
 * Callers that wait for one batch leave Redis idle while they make their next messages, and are idle
 * while Redis stores those. In two halves that take turns, both work at once, but each caller waits
 * for two round trips. So it pays only where Redis is near and the callers have enough to do.
 */
export class Overlap {
  /** Milliseconds that the last batch took. */
  roundTrip = Infinity;
  /** Milliseconds that a caller of the last batch ran for, once it was answered. */
  timePerCaller = 0;

  paysFor(callers: number): boolean {
    return callers * this.timePerCaller > this.roundTrip / 2;
  }

  /** How many of the callers' sends the next batch may take. */
  shareOf(callers: number): number {
    return this.paysFor(callers) ? Math.ceil(callers / 2) : Infinity;
  }
}
