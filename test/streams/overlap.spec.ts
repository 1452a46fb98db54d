import { describe, expect, it } from '@jest/globals';
import { Overlap } from '../../libs/redis-mq/src/engine/producer/overlap.js';
import { range, useApps } from '../support/app.js';
import { startProxy } from '../support/proxy.js';
import { useRedis } from '../support/redis.js';

const redis = useRedis();
const start = useApps(redis);

describe('the share of a batch', () => {
  const loop = { roundTrip: 0.3, answered: 100, callersTime: 0.25, sentAgain: 100, unsettled: 100 };
  const shareAfter = (...turns: object[]) => {
    const overlap = new Overlap();
    for (const turn of turns) overlap.record({ ...loop, ...turn });
    return overlap.share;
  };
  const half = { roundTrip: 0.2, answered: 50, callersTime: 0.12, sentAgain: 50 };

  it('is half for callers that send in a loop to a near Redis, and stays so', () => {
    expect([shareAfter({}), shareAfter({}, half, half)]).toEqual([50, 50]);
  });

  it.each([
    ['Redis is far', [{ roundTrip: 2 }]],
    ['the callers have stopped', [{ sentAgain: 0, unsettled: 0 }]],
    ['one send is followed by a burst', [{ answered: 1 }]],
    ['the halves have waited for each other', [{}, { ...half, sentAgain: 0 }, {}]],
  ])('is all when %s', (_, turns) => {
    expect(shareAfter(...turns)).toBe(Infinity);
  });
});

it('stores the sends of busy callers once and in order, though replies are lost', async () => {
  const proxy = await startProxy(redis);
  const app = await start({ options: { connection: proxy.url } });
  const ids: string[] = [];
  let next = 0;
  const caller = async () => {
    while (next < 2_000) {
      const n = next++;
      if (n % 500 === 250) void proxy.swallow({ request: 'XADD' });
      // Work that outweighs a round trip, so that the callers take turns.
      for (const until = performance.now() + 0.2; performance.now() < until;);
      ids[n] = await app.streams.add('orders', n);
    }
  };
  await Promise.all(range(50).map(caller));
  await app.close();
  await proxy.close();

  const entries = await redis.client.xrange('orders', '-', '+');
  expect(entries).toEqual(range(2_000).map((n) => [ids[n], ['mq1:json', String(n)]]));
  expect(proxy.traffic().connections).toBeGreaterThan(4);
});
