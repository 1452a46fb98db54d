import { setTimeout as sleep } from 'node:timers/promises';
import { afterEach, beforeEach, expect, it } from '@jest/globals';
import { defineJob, JobNotFoundError, OnJob } from 'nestjs-redis-mq';
import { gate, handler, range, useApps } from '../support/app.js';
import { callsOf } from '../support/commands.js';
import { steered, working } from '../support/jobs.js';
import { type Proxy, startProxy } from '../support/proxy.js';
import { useRedis } from '../support/redis.js';
import { untilStats } from '../support/stats.js';
import { until } from '../support/until.js';

const redis = useRedis();
const start = useApps(redis);
let proxy: Proxy;
beforeEach(async () => void (proxy = await startProxy(redis)));
afterEach(() => proxy.close());

const behindProxy = () => start({ options: { connection: proxy.url } });
const untilWatched = (count: number) =>
  until(async () => {
    const facts = await redis.client.hvals('work:mq{work}:facts');
    return facts.filter((json) => json.includes('watchers')).length === count;
  });

it('serves ten thousand waiters with one connection and few calls', async () => {
  const app = await behindProxy();
  const added = await app.jobs.addMany('work', range(10_000));
  await redis.client.config('RESETSTAT');
  const results = Promise.all(added.map(({ id }) => app.jobs.result('work', id)));
  await untilWatched(10_000);
  const calls = /cmdstat_evalsha:calls=(\d+)/.exec(await redis.client.info('commandstats'))![1];
  expect(Number(calls)).toBeLessThan(100);
  await start(working((n) => n, { concurrency: 100 }));
  expect(await results).toEqual(range(10_000));
  expect(proxy.traffic().connections).toBe(2);
  await untilWatched(0);
});

it('gives the results of jobs that ended and left the history while it was cut off', async () => {
  const work = defineJob<number, number>('work', { retention: { maxBytes: 0 } });
  const app = await behindProxy();
  const added = await app.jobs.addMany(work, range(700));
  const results = Promise.all(added.slice(100).map(({ id }) => app.jobs.result(work, id)));
  await untilWatched(600);
  proxy.refuse();
  const worker = await start({
    providers: [handler(OnJob(work, { concurrency: 50 }) as any, (n) => n)],
  });
  await untilStats(worker, { job: work });
  expect(await redis.client.hlen('work')).toBe(600);
  proxy.restore();
  expect(await results).toEqual(range(700).slice(100));
  await until(async () => (await redis.client.exists('work')) === 0);
});

it('forgets which job replaced another once its waiter has followed', async () => {
  const { jobs } = await start();
  await jobs.add('work', 0, { id: 'x' });
  const result = jobs.result('work', 'x');
  for (const n of range(3)) await jobs.add('work', n + 1, { id: 'x', ifPending: 'replace' });
  await until(async () => (await redis.client.exists('work:mq{work}:heirs')) === 0);
  await start(working((n) => n));
  expect(await result).toBe(3);
});

it('deletes what a watcher has kept, once it has been silent for long', async () => {
  const work = defineJob('work', { retention: { maxBytes: 0 } });
  const app = await behindProxy();
  const lost = app.jobs.result(work, (await app.jobs.add(work, 1)).id).catch((error) => error);
  await untilWatched(1);
  proxy.refuse();
  const worker = await start(working(() => {}, { lease: 400 }));
  await untilStats(worker, { job: work });
  const [watcher] = await redis.client.hkeys('work:mq{work}:watchers');
  await redis.client.hset('work:mq{work}:watchers', watcher!, '1 earlier');
  await until(async () => (await redis.client.exists('work', 'work:mq{work}:changed')) === 0);
  proxy.restore();
  expect(await lost).toBeInstanceOf(JobNotFoundError);
});

it('sees a change whose notice was lost with its reply', async () => {
  const { handle, run } = steered();
  const [app] = [await behindProxy(), await start(working(handle))];
  const seen: unknown[] = [];
  const { id } = await app.jobs.add('work', 1);
  const watching = app.jobs.watch('work', id).forEach((job) => void seen.push(job.progress));
  await untilWatched(1);
  const lost = proxy.swallow({ reply: 'halfway' });
  await (await run(0)).ctx.progress('halfway');
  await lost;
  await until(() => seen.includes('halfway'));
  (await run(0)).end();
  await watching;
});

it.each([
  ['flushed', () => redis.client.flushall()],
  ['deleted', () => redis.client.del('work')],
])('settles when the jobs are %s', async (_, clear) => {
  const app = await start();
  const result = app.jobs
    .result('work', (await app.jobs.add('work', 1)).id)
    .catch((error) => error);
  await untilWatched(1);
  await clear();
  expect(await result).toBeInstanceOf(JobNotFoundError);
});

it('settles when the app closes during an outage', async () => {
  const app = await behindProxy();
  const result = app.jobs
    .result('work', (await app.jobs.add('work', 1)).id)
    .catch((error) => error);
  await untilWatched(1);
  proxy.refuse();
  await app.close();
  expect(await result).toMatchObject({ name: 'JobWaitError', reason: 'shutdown' });
});

it.each([{}, { id: 'a' }])(
  'stores one job, and says so, when the reply to an add with %p is lost',
  async (options) => {
    const app = await behindProxy();
    const lost = proxy.swallow({ request: 'precious' });
    const { id, added } = await app.jobs.add('work', 'precious', options);
    await lost;
    expect(added).toBe(true);
    expect((await app.jobs.list('work', { state: 'waiting' })).jobs).toMatchObject([{ id }]);
  },
);

it('reads through a short outage, and does not repeat a cancel that may have run', async () => {
  const app = await behindProxy();
  await app.jobs.add('work', 1, { id: 'precious' });
  void proxy.swallow({ request: 'precious' });
  expect(await app.jobs.get('work', 'precious')).toMatchObject({ state: 'waiting' });
  void proxy.swallow({ request: 'precious' });
  await expect(app.jobs.cancel('work', 'precious')).rejects.toThrow('was not confirmed');
});

it('writes the progress of a tight loop a few times', async () => {
  const app = await start(
    working(async (_, ctx) => {
      for (const row of range(20_000)) await ctx.progress(row);
    }),
  );
  await redis.client.config('RESETSTAT');
  await app.jobs.result('work', (await app.jobs.add('work', 1)).id);
  const calls = /cmdstat_evalsha:calls=(\d+)/.exec(await redis.client.info('commandstats'))![1];
  expect(Number(calls)).toBeLessThan(1_000);
});

it('serves a waiter in turn, behind a thousand jobs that keep reporting progress', async () => {
  const far = await startProxy(redis, { latency: 100 });
  const app = await start({ options: { connection: far.url } });
  const { open, opened } = gate();
  let isOver = false;
  async function handle(isQuick: boolean, ctx) {
    for (let n = 0; !isQuick && !isOver; n++) await Promise.all([ctx.progress(n), sleep(40)]);
    return opened;
  }
  await start(working(handle, { concurrency: 1_001 }));
  const busy = await app.jobs.addMany('work', Array(1_000).fill(false));
  const results = busy.map(({ id }) => app.jobs.result('work', id));
  const quick = app.jobs.result('work', (await app.jobs.add('work', true)).id);
  await untilWatched(1_001);
  open();
  await quick;
  isOver = true;
  await Promise.all(results);
  await app.close();
  await far.close();
});

it('tells Redis of every wait at once, so that none finds its job gone', async () => {
  const far = await startProxy(redis, { latency: 200 });
  const work = defineJob<number, number>('work', { retention: { maxBytes: 0 } });
  const [near, app] = [await start(), await start({ options: { connection: far.url } })];
  const [first, ...added] = await near.jobs.addMany(work, range(5_001));
  const results = [app.jobs.result(work, first!.id)];
  await untilWatched(1);
  results.push(...added.map(({ id }) => app.jobs.result(work, id)));
  // The first of these calls has arrived, and no reply to it can have.
  await until(async () => (await redis.client.hlen('work:mq{work}:facts')) > 1);
  await start(working((n) => n, { concurrency: 500 }));
  expect(await Promise.all(results)).toEqual(range(5_001));
  await app.close();
  await far.close();
});

it("gets a lone caller's short result with the signal of the job's end", async () => {
  const { handle, run } = steered();
  const { jobs } = await start(working(handle));
  const results = [7, undefined, 'short'];
  await redis.client.config('RESETSTAT');
  for (const [index, value] of results.entries()) {
    const result = jobs.result('work', (await jobs.add('work', 1)).id);
    await untilWatched(1);
    (await run(index)).end(value);
    expect(await result).toBe(value);
    await untilWatched(0);
  }
  // The script that ends a job measures its result for the signal, and a read would measure it again.
  expect(await callsOf(redis, 'hstrlen')).toBe(results.length);
});

it('sends 200 callers a result once and no payload, and a payload once to all who watch', async () => {
  const { handle, run } = steered();
  const [app, worker] = [await behindProxy(), await start(working(handle))];
  const size = 2 ** 21;
  const { id } = await worker.jobs.add('work', 'x'.repeat(size));
  const results = range(200).map(() => app.jobs.result('work', id));
  await untilWatched(1);
  expect(proxy.traffic().replyBytes).toBeLessThan(size / 10);
  const lengths: number[] = [];
  const watches = range(5).map(() =>
    app.jobs
      .watch<string, number>('work', id)
      .forEach((job) => void lengths.push(job.payload.length)),
  );
  await until(() => lengths.length >= 5);
  const result = 'y'.repeat(size / 16);
  (await run(0)).end(result);
  expect(new Set(await Promise.all(results))).toEqual(new Set([result]));
  await Promise.all(watches);
  expect(new Set(lengths)).toEqual(new Set([size]));
  expect(proxy.traffic().replyBytes).toBeLessThan(1.1 * size);
});
