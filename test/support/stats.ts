import { expect } from '@jest/globals';
import type { Target } from 'nestjs-redis-mq';
import type { TestApp } from './app.js';
import { until } from './until.js';

/** Waits until a queue's counts are these, with 0 for those not given. */
export function untilStats(app: TestApp, target: Target, stats: object = {}) {
  return until(async () => {
    expect(await app.admin.stats(target)).toEqual({
      waiting: 0,
      active: 0,
      retrying: 0,
      dead: 0,
      ...stats,
    });
    return true;
  });
}
