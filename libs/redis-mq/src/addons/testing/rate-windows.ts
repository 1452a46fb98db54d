import type { Clock } from '../../support/clock.js';

interface Limit {
  readonly max: number;
  readonly per: number;
}

/** A sliding window for each key, so no span of `per` ms holds more than `max` of its grants. */
export class RateWindows {
  private readonly grants = new Map<string, number[]>();

  constructor(private readonly clock: Clock) {}

  /** How many starts can be granted and, if none, the ms until one can be. */
  room(key: string, { max, per }: Limit): [room: number, retryIn: number] {
    const grants = this.grants.get(key) ?? [];
    const now = this.clock.now();
    grants.splice(0, grants.findLastIndex((at) => at + per <= now) + 1);
    return grants.length < max ? [max - grants.length, 0] : [0, grants[0]! + per - now];
  }

  grant(key: string, count: number = 1): void {
    const grants = this.grants.get(key) ?? [];
    for (let i = 0; i < count; i++) grants.push(this.clock.now());
    this.grants.set(key, grants);
  }
}
