import { afterEach, beforeEach, expect, it } from '@jest/globals';
import { untilStats } from '../contract/durability.js';
import { range, useApps } from '../support/app.js';
import { untilState, working } from '../support/jobs.js';
import { startProxy } from '../support/proxy.js';
import { useRedis } from '../support/redis.js';
import { until } from '../support/until.js';

const MIB = 2 ** 20;
const redis = useRedis();
const start = useApps(redis);
beforeEach(() => redis.client.config('SET', 'maxmemory', '30mb'));
afterEach(() => redis.client.config('SET', 'maxmemory', 0));

const usedMemory = async () =>
  Number(/used_memory:(\d+)/.exec(await redis.client.info('memory'))![1]);

it('keeps the newest results while Redis is short of memory and not full', async () => {
  for (let n = 0; (await usedMemory()) < 26 * MIB; n++)
    await redis.client.set(`other:${n}`, Buffer.alloc(100_000));
  const app = await start(working((n) => n, { concurrency: 50 }));
  await app.jobs.addMany('work', range(3_000));
  const { id } = await app.jobs.add('work', 'newest');
  await untilState(app, id, 'completed');
  await until(async () => (await redis.client.hlen('work')) < 2_500);
  expect(await app.jobs.result('work', id)).toBe('newest');
});

it('does not fill Redis with results for a waiter that has gone', async () => {
  const proxy = await startProxy(redis);
  const gone = await start({ options: { connection: proxy.url } });
  const added = await gone.jobs.addMany('work', range(400));
  for (const { id } of added) gone.jobs.result('work', id).catch(() => {});
  await until(async () => (await redis.client.hlen('work:mq{work}:facts')) === 400);
  await proxy.close();

  const app = await start(working(() => 'x'.repeat(200_000), { concurrency: 4, lease: 2_000 }));
  let most = 0;
  await until(
    async () => (
      (most = Math.max(most, await usedMemory())),
      (await app.admin.stats({ job: 'work' })).waiting === 0
    ),
    { timeout: 50_000 },
  );
  await untilStats(app, { job: 'work' });
  expect(most).toBeLessThan(1.3 * 30 * MIB);
});
