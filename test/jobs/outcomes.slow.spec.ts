import { expect, it } from '@jest/globals';
import { gate, range, useApps } from '../support/app.js';
import { working } from '../support/jobs.js';
import { startProxy } from '../support/proxy.js';
import { useRedis } from '../support/redis.js';
import { untilStats } from '../support/stats.js';
import { findStateFaults } from '../support/stored-state/index.js';
import { until } from '../support/until.js';

const redis = useRedis();
const start = useApps(redis);
const target = { job: 'work' };
const countOf = (state: string) => redis.client.zcard(`work:mq{work}:${state}`);

it.each([
  ['nothing', () => undefined, 'completed'],
  ['a result', (n: number) => n, 'completed'],
  ['an error', () => Promise.reject(new Error('No')), 'dead'],
])('stores %s for each of 10,000 jobs that end in one tick', async (_, end, state) => {
  const { open, opened } = gate();
  let running = 0;
  const handle = (n: number) => (running++, opened.then(() => end(n)));
  const app = await start(working(handle, { concurrency: 10_000, attempts: 1 }));
  await app.jobs.addMany('work', range(10_000));
  await until(() => running === 10_000);
  open();
  await until(async () => (await countOf(state)) === 10_000);
  expect(app.events.filter(({ type }) => type === 'fault')).toEqual([]);
  expect(await findStateFaults(redis.client)).toEqual([]);
});

it('holds about its slots while large results leave slowly, and stores them all as it closes', async () => {
  const proxy = await startProxy(redis, { latency: 5 });
  const [result, concurrency] = ['x'.repeat(100_000), 50];
  let [started, mostUnstored] = [0, 0];
  const app = await start();
  await app.jobs.addMany('work', range(2_000));
  const worker = await start({
    ...working(() => (started++, result), { concurrency }),
    options: { connection: proxy.url, shutdownTimeout: 20_000 },
  });
  await until(async () => {
    const startedBefore = started;
    mostUnstored = Math.max(mostUnstored, startedBefore - (await handledCount()));
    return started >= 600;
  });
  await worker.close();
  await proxy.close();
  expect(mostUnstored).toBeLessThanOrEqual(2 * concurrency);
  expect(await handledCount()).toBe(started);
  await untilStats(app, target, { waiting: 2_000 - started });
});

async function handledCount() {
  return Number(await redis.client.hget('work:mq{work}:state', 'handled'));
}

it('keeps calls in order when Redis has yet to load the script of the earlier one', async () => {
  const { jobs, delayed, scheduler } = await start();
  const later = { id: 'x', delay: 600_000 };
  const addAll = (n: number) => [
    jobs.add('work', n, later),
    delayed.schedule('set', n, later),
    scheduler.set('work', 'x', { every: 600_000, payload: n }),
  ];
  await redis.client.script('FLUSH');
  await Promise.all(addAll(1));
  const removals = [
    jobs.cancel('work', 'x'),
    delayed.cancel('set', 'x'),
    scheduler.remove('work', 'x'),
  ];
  await Promise.all(addAll(2));
  expect(await Promise.all(removals)).toEqual([true, true, true]);
  expect(await jobs.get('work', 'x')).toMatchObject({ state: 'scheduled', payload: 2 });
  expect(await scheduler.get('work', 'x')).toMatchObject({ payload: 2 });
  expect(await redis.client.zrange('set', 0, '-1')).toEqual(['x']);
});

it('settles calls that wait for each other within one sendTimeout of an outage', async () => {
  const proxy = await startProxy(redis);
  const { jobs } = await start({ options: { connection: proxy.url, sendTimeout: 300 } });
  proxy.refuse();
  const calls = range(500).flatMap((n) => [
    jobs.cancel('work', 'x'),
    jobs.add('work', n, { id: 'x' }),
  ]);
  const outcomes = await Promise.allSettled(calls);
  expect(outcomes.filter(({ status }) => status === 'fulfilled')).toEqual([]);
  proxy.restore();
  await until(() => jobs.add('work', 'back', { id: 'x' }));
  expect(await jobs.get('work', 'x')).toMatchObject({ payload: 'back' });
  await proxy.close();
});
