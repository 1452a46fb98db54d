import { afterEach, beforeEach, expect, it } from '@jest/globals';
import { OnJob } from 'nestjs-redis-mq';
import { handler, range, type TestApp, useApps } from '../support/app.js';
import { untilState, working } from '../support/jobs.js';
import { startProxy } from '../support/proxy.js';
import { useRedis } from '../support/redis.js';
import { untilStats } from '../support/stats.js';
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

/** Leaves 10 MB of history under the name `idle`, with no worker, and waits until it is no longer fresh. */
async function leaveOldHistory(app: TestApp) {
  const worker = await app.workers.start({ job: 'idle' }, () => 'x'.repeat(100_000));
  const added = await app.jobs.addMany('idle', range(100));
  const last = await untilEnded(app, added.at(-1)!.id);
  await worker.stop();
  await until(() => Date.now() - +last.endedAt! > 5_000);
}

const untilEnded = (app: TestApp, id: string) =>
  until(async () => {
    const job = await app.jobs.get('idle', id);
    return job?.endedAt && job;
  });

it("gives up another name's old history for a refused send, before fresh results", async () => {
  const app = await start({
    providers: [handler(OnJob('idle') as any, () => 'x'.repeat(100_000))],
  });
  await leaveOldHistory(app);
  await start(working((n) => n));
  const added = await app.jobs.addMany('work', range(20));
  await untilStats(app, { job: 'work' });
  await redis.client.config('SET', 'maxmemory', (await usedMemory()) - MIB);
  await app.jobs.add('work', 20);
  expect(await Promise.all(added.map(({ id }) => app.jobs.result('work', id)))).toEqual(range(20));
});

it('gives up the old history of a name with no worker once Redis is short of memory', async () => {
  const app = await start(working((n) => n, { lease: 1_000 }));
  await leaveOldHistory(app);
  await fillTo(27 * MIB);
  await until(async () => (await redis.client.hlen('idle')) < 90);
});

it('plans the expiry of its history when a worker stops on a full Redis', async () => {
  const app = await start();
  const worker = await app.workers.start({ job: 'work' }, () => {});
  await app.jobs.result('work', (await app.jobs.add('work', 1)).id);
  await redis.client.config('SET', 'maxmemory', 1);
  await worker.stop();
  expect(await redis.client.zcard('mq:expiring')).toBe(1);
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
