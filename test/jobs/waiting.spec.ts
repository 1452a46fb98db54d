import { afterEach, beforeEach, expect, it } from '@jest/globals';
import { defineJob, JobNotFoundError, OnJob } from 'nestjs-redis-mq';
import { untilStats } from '../contract/durability.js';
import { handler, range, useApps } from '../support/app.js';
import { steered, working } from '../support/jobs.js';
import { type Proxy, startProxy } from '../support/proxy.js';
import { useRedis } from '../support/redis.js';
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
