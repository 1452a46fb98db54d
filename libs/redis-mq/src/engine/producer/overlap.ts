/** After a half whose callers did not send again, this many batches go whole. */
const PAUSE = 8;

/** What followed a batch of several sends, or a half. Times are in milliseconds. */
export interface BatchCycle {
  readonly roundTrip: number;
  /** The sends that it answered, how long their callers then ran, and the sends that they made. */
  readonly answered: number;
  readonly callersTime: number;
  readonly sentAgain: number;
  /** All the sends that wait now, or are in flight. */
  readonly unsettled: number;
}

/**
 * Callers that send in a loop leave Redis idle while they make their next messages, and are idle while
 * Redis stores those. In two alternating halves, both work at once, but each caller waits for two
 * round trips. That pays only where Redis is near, and the callers do not wait for each other.
 */
export class Overlap {
  /** How many sends a batch may take. */
  share = Infinity;
  private pause = 0;

  get isOn(): boolean {
    return this.share < Infinity;
  }

  record({ roundTrip, answered, callersTime, sentAgain, unsettled }: BatchCycle): void {
    this.pause = this.isOn && sentAgain === 0 ? PAUSE : Math.max(this.pause - 1, 0);
    const isLoop = this.pause === 0 && answered > 1 && sentAgain > 0;
    const pays = isLoop && (callersTime / sentAgain) * unsettled > roundTrip / 2;
    this.share = pays ? Math.ceil(unsettled / 2) : Infinity;
  }
}
