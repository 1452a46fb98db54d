import { afterEach, beforeEach, expect, it } from '@jest/globals';
import { defineJob } from 'nestjs-redis-mq';
import { z } from 'zod';
import { range, useApps } from '../support/app.js';
import { steered, untilState, working } from '../support/jobs.js';
import { type Proxy, startProxy } from '../support/proxy.js';
import { useRedis } from '../support/redis.js';

const redis = useRedis();
const start = useApps(redis);
const target = { job: 'work' };
const x = { id: 'x' };
let proxy: Proxy;
beforeEach(async () => void (proxy = await startProxy(redis)));
afterEach(() => proxy.close());

it('sends other jobs past an id that is called faster than Redis answers', async () => {
  const { jobs } = await start();
  let cancels = 0;
  const onX = range(100).flatMap((n) => [
    jobs.cancel('work', 'x').then(() => cancels++),
    jobs.add('work', n, x),
  ]);
  await jobs.add('work', 'other');
  expect(cancels).toBeLessThan(10);
  await Promise.all(onX);
  expect(await jobs.get('work', 'x')).toMatchObject({ state: 'waiting', payload: 99 });
});

it('batches the adds of a busy id, though there are reads between them', async () => {
  const { jobs } = await start();
  await Promise.all([jobs.add('work', -1, x), jobs.get('work', 'x')]);
  await redis.client.config('RESETSTAT');
  const seen = await Promise.all(
    range(100).map((n) => {
      void jobs.add('work', n, { ...x, ifPending: 'replace' });
      return jobs.get<number, unknown>('work', 'x');
    }),
  );
  expect(seen.filter((job, n) => job!.payload < n)).toEqual([]);
  // Each read is one call, and the adds share a few.
  const calls = /cmdstat_evalsha:calls=(\d+)/.exec(await redis.client.info('commandstats'))![1];
  expect(Number(calls)).toBeLessThan(120);
});

it('times out the calls behind a wait that Redis does not answer', async () => {
  const { jobs } = await start({ options: { connection: proxy.url, sendTimeout: 200 } });
  await jobs.add('work', 1, x);
  proxy.silence({ all: true });
  const connections = proxy.traffic().connections;
  jobs.result('work', 'x').catch(() => {});
  await expect(jobs.cancel('work', 'x')).rejects.toThrow('not confirmed');
  // The silence has yet to be noticed, so nothing else can have ended the wait.
  expect(proxy.traffic().connections).toBe(connections);
  proxy.restore();
  proxy.cut();
});

it('shows a queue whose sends are stuck', async () => {
  const { jobs, admin } = await start({ options: { waitForReplicas: 1, sendTimeout: 1_000 } });
  const stuck = jobs.add('work', 1).catch(() => 'timed out');
  expect(await Promise.race([stuck, admin.stats(target)])).toMatchObject({ waiting: 1 });
  await stuck;
});

it('inspects a queue after the sends before it', async () => {
  const { jobs, admin } = await start();
  const [, report] = await Promise.all([jobs.addMany('work', range(5_001)), admin.inspect(target)]);
  expect(report).toMatchObject({ backlog: 5_001 });
});

it('ends the calls that wait for their turn before it closes', async () => {
  const app = await start();
  const slow = z.number().refine(() => new Promise((end) => setTimeout(end, 50, true)));
  const calls = Promise.all([
    app.delayed.schedule('set', 1, { ...x, delay: 600_000 }),
    app.delayed.cancel('set', 'x'),
    app.jobs.add(defineJob('work', { schema: slow }), 1),
  ]);
  await app.close();
  expect(await calls).toMatchObject(['x', true, { added: true }]);
});

it('retries a running job whose replacement is cancelled by its serial', async () => {
  const { handle, run } = steered();
  const app = await start(working(handle, { backoff: 0 }));
  await app.jobs.add('work', 'old', x);
  const { end } = await run(0);
  await app.jobs.add('work', 'new', { ...x, ifPending: 'replace' });
  const { messages } = await app.admin.browse(target, { state: 'waiting' });
  await app.admin.cancel(target, 'x', { serial: messages[0]!.serial });
  expect(await app.jobs.get('work', 'x')).toMatchObject({ state: 'active', payload: 'old' });
  end(new Error('Again'));
  (await run(1)).end();
  expect(await untilState(app, 'x', 'completed')).toMatchObject({ payload: 'old', attempts: 2 });
});
