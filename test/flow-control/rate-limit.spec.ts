import { expect, it } from '@jest/globals';
import { defineStream, OnListItem, OnStreamMessage, PostponeError } from 'nestjs-redis-mq';
import { handler, range, useApps } from '../support/app.js';
import { useRedis } from '../support/redis.js';
import { untilStats } from '../support/stats.js';
import { until } from '../support/until.js';
import { ascending, useWorkers } from '../support/use-workers.js';

const redis = useRedis();
const start = useApps(redis);
const startWorker = useWorkers(redis);
const per = 600_000;

it('has one limit for all the processes, lists and partitions of a handler', async () => {
  const stream = defineStream<number>('events', { partitions: 4 });
  const rateLimit = { max: 5, per };
  const workers = await Promise.all(
    range(2).map(() =>
      startWorker(
        { on: 'stream', source: stream, options: { group: 'g', rateLimit } },
        { on: 'list', source: ['a', 'b'], options: { rateLimit } },
        { on: 'list', name: 'paced', source: 'c', options: { rateLimit: { max: 4, per: 100 } } },
      ),
    ),
  );
  const starts = (name: string) => workers.flatMap((worker) => worker.runs('started', name));
  const app = await start();
  const before = Date.now();
  await app.streams.addMany(stream, range(40));
  await app.lists.pushMany('a', range(2));
  await app.lists.pushMany('b', range(40));
  await app.lists.pushMany('c', range(20));
  await untilStats(app, { list: 'c' });
  await until(() => starts('stream').length >= 5 && starts('list').length >= 5);
  await Promise.all(workers.map((worker) => worker.close()));

  expect([starts('stream').length, starts('list').length]).toEqual([5, 5]);
  await untilStats(app, { stream, group: 'g' }, { waiting: 35 });
  const times = ascending(starts('paced').map((run) => run.at - before));
  expect(times).toHaveLength(20);
  expect(times.filter((time, index) => time < Math.floor(index / 4) * 100)).toEqual([]);
});

it('outlasts a restart, and is separate for each group', async () => {
  const started = { a: 0, b: 0 };
  const startGroup = (group: 'a' | 'b') => {
    const on = OnStreamMessage('events', { group, rateLimit: { max: 2, per } });
    return start({ providers: [handler(on, () => started[group]++)] });
  };
  const first = await startGroup('a');
  await first.streams.addMany('events', range(5));
  await until(() => started.a === 2);
  await first.close();
  const [app] = await Promise.all([startGroup('a'), startGroup('b')]);
  await untilStats(app, { stream: 'events', group: 'a' }, { waiting: 2, active: 1 });
  await untilStats(app, { stream: 'events', group: 'b' }, { waiting: 2, active: 1 });
  expect(started).toEqual({ a: 2, b: 2 });
});

it('counts each message of a batch', async () => {
  const sizes: number[] = [];
  await redis.client.lpush('jobs', ...range(20));
  const on = OnListItem('jobs', { batch: { size: 4 }, rateLimit: { max: 6, per } });
  const app = await start({ providers: [handler(on, (batch) => sizes.push(batch.length))] });
  await untilStats(app, { list: 'jobs' }, { waiting: 10, active: 4 });
  expect(sizes).toEqual([4, 2]);
});

it('counts retries', async () => {
  const attempts: number[] = [];
  const on = OnListItem('jobs', { backoff: 0, rateLimit: { max: 3, per } });
  const fail = (_, ctx) => (attempts.push(ctx.attempt), Promise.reject(new Error('no')));
  const app = await start({ providers: [handler(on, fail)] });
  await app.lists.push('jobs', 1);
  await until(() => attempts.length >= 3);
  await untilStats(app, { list: 'jobs' }, { active: 1 });
  await app.close();
  expect(attempts).toEqual([1, 2, 3]);
});

it('hands a postponed message to another process, on time and with its attempt unspent', async () => {
  let postponedAt = 0;
  const postpone = () => {
    postponedAt = Date.now();
    throw new PostponeError(300);
  };
  const app = await start({ providers: [handler(OnListItem('jobs', { attempts: 1 }), postpone)] });
  await app.lists.push('jobs', 1);
  await untilStats(app, { list: 'jobs' }, { retrying: 1 });
  await app.close();
  const worker = await startWorker({ on: 'list', source: 'jobs', options: { attempts: 1 } });
  const run = await until(() => worker.runs('finished')[0]);
  expect(run.attempt).toBe(1);
  expect(run.at - postponedAt).toBeGreaterThanOrEqual(300);
});

it('treats a postponement with no valid delay as a failure', async () => {
  const postpone = () => {
    throw new PostponeError(Number('Wed, 21 Oct 2026 07:28:00 GMT'));
  };
  const app = await start({ providers: [handler(OnListItem('jobs', { attempts: 1 }), postpone)] });
  await app.lists.push('jobs', 1);
  await untilStats(app, { list: 'jobs' }, { dead: 1 });
  expect((await app.admin.deadLetters({ list: 'jobs' }))[0]!.error).toContain('not NaN');
});

it('counts only the grants in its window, however many have left it', async () => {
  const now = Date.now();
  const grants = range(50_002).map((n) => `${n < 50_000 ? now - 2 * per : now} ${n} ${n + 1}`);
  await redis.client.call('RPUSH', ['jobs:mq{jobs}:rate', ...grants]);
  const app = await start({
    providers: [handler(OnListItem('jobs', { rateLimit: { max: 5, per } }), () => {})],
  });
  await app.lists.pushMany('jobs', range(10));
  await until(async () => (await app.admin.inspect({ list: 'jobs' })).totals.handled === 3);
  await app.close();
  expect(await redis.client.lindex('jobs:mq{jobs}:rate', 0)).toBe(grants[50_000]);
  expect(await redis.client.lindex('jobs:mq{jobs}:rate', -1)).toMatch(/ 50005$/);
});
