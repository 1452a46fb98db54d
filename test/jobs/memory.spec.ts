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

async function fillTo(bytes: number) {
  for (let n = 0; (await usedMemory()) < bytes; n++)
    await redis.client.set(`other:${n}`, Buffer.alloc(100_000));
}

it('keeps fresh results while Redis is short of memory and not full, and then gives them up', async () => {
  await fillTo(25 * MIB);
  const app = await start(working((n) => n, { concurrency: 50, lease: 1_000 }));
  const added = await app.jobs.addMany('work', range(4_000));
  await until(async () => (await redis.client.hlen('work')) < 3_000);
  const gone = await app.jobs.get('work', added[0]!.id);
  const newest = await untilState(app, added.at(-1)!.id, 'completed');
  // Both times are by this machine's clock.
  expect([gone, Date.now() - +newest.addedAt >= 5_000]).toEqual([undefined, true]);
  expect(newest.result).toBe(3_999);
});

it('keeps every result of jobs whose payloads outgrow the default history', async () => {
  await redis.client.config('SET', 'maxmemory', 0);
  const app = await start(working((bytes) => bytes.length));
  const ids: string[] = [];
  for (const n of range(30)) ids.push((await app.jobs.add('work', 'x'.repeat(4 * MIB + n))).id);
  await untilStats(app, { job: 'work' });
  const results = await Promise.all(ids.map((id) => app.jobs.result('work', id)));
  expect(results).toEqual(range(30).map((n) => 4 * MIB + n));
  const sizes = await Promise.all(ids.map((id) => redis.client.hstrlen('work', id)));
  expect(sizes.map((size) => size > 0)).toEqual(range(30).map((n) => n >= 15));
});

it('gives up old payloads for a send that a full Redis refuses, before any result', async () => {
  const app = await start(working((text) => text.length));
  const lengths: Promise<unknown>[] = [];
  const ids: string[] = [];
  for (const _ of range(40)) {
    ids.push((await app.jobs.add('work', 'x'.repeat(MIB))).id);
    await untilState(app, ids.at(-1)!, 'completed');
  }
  for (const id of ids) lengths.push(app.jobs.result('work', id));
  expect(await Promise.all(lengths)).toEqual(Array(40).fill(MIB));
});

it('stays within a tenth of maxmemory while jobs report large progress and fail', async () => {
  await redis.client.config('SET', 'maxmemory', '20mb');
  const app = await start();
  await app.jobs.addMany('work', range(400));
  await fillTo(19 * MIB);
  async function handle(_, ctx) {
    await ctx.progress('x'.repeat(60_000));
    throw new Error('No');
  }
  const worker = await start(working(handle, { concurrency: 10, backoff: () => 600_000 }));
  await untilStats(app, { job: 'work' }, { retrying: 400 });
  await worker.close();
  expect(await usedMemory()).toBeLessThan(1.1 * 20 * MIB);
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
