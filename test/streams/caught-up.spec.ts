import { describe, expect, it } from '@jest/globals';
import { OnStreamMessage } from 'nestjs-redis-mq';
import { Runtime } from '../../libs/redis-mq/src/broker/runtime.js';
import { handler, range, useApps } from '../support/app.js';
import { callsOf } from '../support/commands.js';
import { useRedis } from '../support/redis.js';
import { untilStats } from '../support/stats.js';
import { until } from '../support/until.js';

const redis = useRedis();
const start = useApps(redis);
const target = { stream: 'orders', group: 'g' };
const ledger = 'orders:mq{orders}:group:g:';

/** Starts a worker, and lets it read everything. */
async function caughtUp(options: object = {}) {
  const seen: unknown[] = [];
  const on = OnStreamMessage('orders', { group: 'g', concurrency: 20, ...options });
  const app = await start({ providers: [handler(on, (payload) => void seen.push(payload))] });
  const id = await app.streams.add('orders', 'first');
  await until(() => seen.length === 1);
  await untilStats(app, target);
  seen.length = 0;
  return { app, seen, id };
}

describe('a worker that has read everything', () => {
  it('goes on through a burst, in order', async () => {
    const { app, seen } = await caughtUp();
    await app.streams.addMany('orders', range(100));
    await until(() => seen.length === 100);
    expect(seen).toEqual(range(100));
  });

  it('takes nothing after a pause that it has not heard of', async () => {
    const { app, seen } = await caughtUp();
    await redis.client
      .multi()
      .hset(`${ledger}state`, 'paused', 1)
      .xadd('orders', '*', 'mq1:json', 1)
      .exec();
    await until(() => app.module.get(Runtime).handlers.some(({ paused }) => paused));
    expect(seen).toEqual([]);
    expect(await redis.client.xpending('orders', 'g')).toEqual([0, null, null, null]);
  });

  it('runs a message that another worker has released before a new one', async () => {
    const { seen, id } = await caughtUp();
    await redis.client
      .multi()
      .xclaim('orders', 'g', 'mq:ledger', 0, id, 'FORCE')
      .zadd(`${ledger}due`, 0, id)
      .xadd('orders', '*', 'mq1:json', '"second"')
      .exec();
    await until(() => seen.length === 2);
    expect(seen).toEqual(['first', 'second']);
  });

  it('asks Redis nothing about its group to fetch an entry', async () => {
    const { app, seen } = await caughtUp();
    await redis.client.config('RESETSTAT');
    for (const n of range(100)) {
      await app.streams.add('orders', n);
      await until(() => seen.length > n, { interval: 1 });
    }
    // Background work asks now and then.
    expect(await callsOf(redis, 'xinfo\\|groups')).toBeLessThan(50);
  });

  it('counts the bytes of other programs’ entries, even of one that its group has skipped', async () => {
    const { seen } = await caughtUp();
    const history = (field: string) => redis.client.hget('orders:mq{orders}:history', field);
    const before = Number(await history('bytes'));
    const replies = await redis.client
      .multi()
      .xadd('orders', '*', 'text', 'x'.repeat(50_000))
      .xgroup('SETID', 'orders', 'g', '$')
      .xadd('orders', '*', 'mq1:json', 1)
      .exec();
    await until(async () => seen.length === 1 && (await history('measured')) === replies![2]![1]);
    expect(Number(await history('bytes')) - before).toBeGreaterThan(50_000);
  });

  it('gives a batch handler a burst whole', async () => {
    const { app, seen } = await caughtUp({ concurrency: 1, batch: { size: 50 } });
    await app.streams.addMany('orders', range(50));
    await until(() => seen.length > 0);
    expect(seen).toEqual([range(50)]);
  });
});
