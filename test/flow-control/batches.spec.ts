import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it } from '@jest/globals';
import {
  type BatchContext,
  defineStream,
  OnListItem,
  OnStreamMessage,
  PostponeError,
} from 'nestjs-redis-mq';
import { z } from 'zod';
import { handler, range, useApps } from '../support/app.js';
import { useRedis } from '../support/redis.js';
import { untilStats } from '../support/stats.js';
import { until } from '../support/until.js';
import { ascending, useWorkers } from '../support/use-workers.js';

const redis = useRedis();
const start = useApps(redis);
const startWorker = useWorkers(redis);
const list = { list: 'jobs' };

/** Four items wait when the handler starts, so that they make its first batch. */
async function startOnFour(options: object, handle: (batch: any[], ctx: BatchContext) => unknown) {
  await redis.client.lpush('jobs', 0, 1, 2, 3);
  const on = OnListItem('jobs', { batch: { size: 4 }, backoff: 0, ...options });
  return start({ providers: [handler(on, handle)] });
}

it.each([0, 5])(
  'fills the batches of a slow handler from a backlog, with a wait of %i',
  async (wait) => {
    await redis.client.lpush('jobs', ...range(500));
    const sizes: number[] = [];
    const on = OnListItem('jobs', { batch: { size: 100, wait } });
    const app = await start({
      providers: [handler(on, (batch) => sleep(100, sizes.push(batch.length)))],
    });
    await untilStats(app, list);
    expect(sizes).toEqual([100, 100, 100, 100, 100]);
  },
);

it('shares batches among processes, each message once', async () => {
  const batch = { size: 10 };
  const act = { hold: true };
  const workers = await Promise.all(
    range(2).map(() =>
      startWorker(
        { on: 'stream', source: 'events', options: { group: 'g', batch }, act },
        { on: 'list', source: 'jobs', options: { batch }, act },
      ),
    ),
  );
  const app = await start();
  await app.streams.addMany('events', range(95));
  await app.lists.pushMany('jobs', range(95));
  await until(() => workers.every((worker) => worker.runs('started').length === 2));
  await Promise.all(workers.map((worker) => worker.release()));
  await untilStats(app, { stream: 'events', group: 'g' });
  await untilStats(app, list);

  for (const name of ['stream', 'list']) {
    const batches = workers.flatMap((worker) => worker.runs('finished', name));
    expect(ascending(batches.flatMap((run) => run.payload))).toEqual(range(95));
    expect(Math.max(...batches.map((run) => run.payload.length))).toBe(10);
  }
});

it('retries or postpones only the messages that were failed', async () => {
  const runs: string[] = [];
  const app = await startOnFour({}, (batch, ctx) => {
    const isFirst = runs.length === 0;
    runs.push(...batch.map((n, index) => `${n} try ${ctx.messages[index]!.attempt}`));
    if (!isFirst) return;
    ctx.fail(1, new Error('again'));
    ctx.fail(2, new PostponeError(1));
  });
  await untilStats(app, list);
  expect(runs.slice(4).toSorted()).toEqual(['1 try 2', '2 try 1']);
});

it('postpones a whole batch without splitting it', async () => {
  let calls = 0;
  const app = await startOnFour({ attempts: 1 }, () => {
    calls++;
    throw new PostponeError(600_000);
  });
  await untilStats(app, list, { retrying: 4 });
  expect(calls).toBe(1);
});

it('leaves out what fails the schema, and keeps indexes in step', async () => {
  const batches: number[][] = [];
  const schema = z.number().refine((n) => n !== 1);
  const app = await startOnFour({ schema, attempts: 1 }, (batch, ctx) => {
    batches.push(batch);
    ctx.fail(batch.indexOf(3), 'three');
  });
  await untilStats(app, list, { dead: 2 });
  expect(batches).toEqual([[0, 2, 3]]);
  expect(await app.admin.deadLetters(list)).toMatchObject([
    { payload: 1 },
    { payload: 3, error: 'three' },
  ]);
});

it('finds the message that makes a batch time out', async () => {
  const done: number[] = [];
  const app = await startOnFour({ timeout: 20, attempts: 1 }, (batch) =>
    batch.includes(2) ? new Promise(() => {}) : done.push(...batch),
  );
  await untilStats(app, list, { dead: 1 });
  expect(done).toEqual([0, 1, 3]);
});

it('spends no attempt of the messages beside one that throws', async () => {
  const attempts: number[] = [];
  const app = await startOnFour({ backoff: 600_000 }, (batch, ctx) => {
    if (batch.includes(1)) throw new Error('one');
    attempts.push(...ctx.messages.map(({ attempt }) => attempt));
  });
  await untilStats(app, list, { retrying: 1 });
  expect(attempts).toEqual([1, 1, 1]);
});

it('stops splitting when both halves fail', async () => {
  const sizes: number[] = [];
  const app = await startOnFour({ backoff: 600_000 }, (batch) => {
    sizes.push(batch.length);
    throw new Error('The database is down');
  });
  await untilStats(app, list, { retrying: 4 });
  expect(sizes).toEqual([4, 2, 2]);
});

it('keeps a broadcast in order while it splits a batch', async () => {
  const done: number[] = [];
  const handle = (batch: number[]) => {
    if (batch.includes(0)) throw new Error('zero');
    done.push(...batch);
  };
  const on = OnStreamMessage('events', { broadcast: true, batch: { size: 4, wait: 600_000 } });
  const app = await start({ providers: [handler(on, handle)] });
  await app.streams.addMany('events', range(4));
  await until(() => done.length === 3);
  expect(done).toEqual([1, 2, 3]);
});

it('does not split a batch past the rate limit', async () => {
  let started = 0;
  const app = await startOnFour({ rateLimit: { max: 4, per: 600_000 } }, (batch) => {
    started += batch.length;
    throw new Error('The API is down');
  });
  await until(() => started > 0);
  await app.close();
  expect(started).toBe(4);
});

it('fills one batch from several partitions', async () => {
  const stream = defineStream<number>('events', { partitions: 4 });
  const batches: number[][] = [];
  const on = OnStreamMessage(stream, { group: 'g', batch: { size: 8, wait: 600_000 } });
  const app = await start({ providers: [handler(on as any, (batch) => batches.push(batch))] });
  await app.streams.addMany(stream, range(16));
  await untilStats(app, { stream, group: 'g' });
  expect(batches.map((batch) => batch.length)).toEqual([8, 8]);
});

it('releases a batch that is still filling at shutdown', async () => {
  let calls = 0;
  const app = await startOnFour({ batch: { size: 5, wait: 600_000 } }, () => calls++);
  await untilStats(app, list, { active: 4 });
  await app.close();
  await untilStats(await start(), list, { waiting: 4 });
  expect(calls).toBe(0);
});
