import type { Clock } from '../../support/clock.js';

interface Limit {
  readonly max: number;
  readonly per: number;
}

/** A sliding window, so no span of `per` ms holds more than `max` grants. */
export class RateWindow {
  private readonly grants: number[] = [];

  constructor(private readonly clock: Clock) {}

  /** How many starts can be granted and, if none, the ms until one can be. */
  room({ max, per }: Limit): [room: number, retryIn: number] {
    const { grants } = this;
    const now = this.clock.now();
    grants.splice(0, grants.findLastIndex((at) => at + per <= now) + 1);
    return grants.length < max ? [max - grants.length, 0] : [0, grants[0]! + per - now];
  }

  grant(count: number): void {
    for (let i = 0; i < count; i++) this.grants.push(this.clock.now());
  }
}
