import { setImmediate as tick } from 'node:timers/promises';
import { expect, it } from '@jest/globals';
import fc from 'fast-check';
import { defineStream, OnStreamMessage, PostponeError, UnrecoverableError } from 'nestjs-redis-mq';
import { checkOrder, movements, useAccountWorkers } from '../support/accounts.js';
import { gate, handler, range, useApps } from '../support/app.js';
import { useRedis } from '../support/redis.js';
import { untilStats } from '../support/stats.js';
import { until } from '../support/until.js';

const redis = useRedis();
const start = useApps(redis);
const workers = useAccountWorkers(redis);
const target = { stream: 'accounts', group: 'g' };

function startOrdered(options: object, handle: (payload: any, ctx: any) => unknown) {
  const on = OnStreamMessage('accounts', { group: 'g', ordered: true, concurrency: 4, ...options });
  return start({ providers: [handler(on, handle)] });
}

it('keeps order across processes and retries, for our entries and foreign ones', async () => {
  const [app] = await Promise.all([start(), workers.start(), workers.start()]);
  await workers.hold();
  for (const movement of movements(10, 20)) {
    if (movement.n % 2) await app.streams.add('accounts', movement, { key: movement.account });
    else await redis.client.xadd('accounts', '*', ...Object.entries(movement).flat());
  }
  // Every slot of both processes is busy.
  await until(async () => (await workers.journal()).length === 8);
  await workers.release();
  await untilStats(app, target);

  const journal = await workers.journal();
  expect(checkOrder(journal)).toEqual(range(10).map(() => 20));
  expect(journal.some((note) => note.kind === 'failed')).toBe(true);
});

it('holds back only a failing key, whose backlog stays in Redis', async () => {
  const { open, opened } = gate();
  const started: string[] = [];
  const app = await startOrdered({ backoff: 600_000 }, (text) => {
    started.push(text);
    return text.startsWith('bad') ? Promise.reject(new Error('no')) : opened;
  });
  const backlog = range(5_000).map((n) => `bad ${n}`);
  await app.streams.addMany('accounts', backlog, { key: 'bad' });
  for (const key of 'abcd') await app.streams.add('accounts', key, { key });
  await untilStats(app, target, { retrying: 1, waiting: 4_999, active: 4 });
  open();
  await untilStats(app, target, { retrying: 1, waiting: 4_999 });
  expect(started).toEqual(['bad 0', 'a', 'b', 'c', 'd']);
});

it('lets the admin see what waits behind a key', async () => {
  const app = await startOrdered({ backoff: 600_000 }, () => Promise.reject(new Error('no')));
  await app.streams.addMany('accounts', range(4), { key: 'a' });
  await untilStats(app, target, { retrying: 1, waiting: 3 });
  expect((await app.admin.peek(target)).map(({ payload }) => payload)).toEqual([1, 2, 3]);
});

it('goes on after a dead letter, and redrives it to the back of its key', async () => {
  const { open, opened } = gate();
  const started: number[] = [];
  const app = await startOrdered({}, (n) => {
    if (started.push(n) <= 2) throw new UnrecoverableError('no');
    return opened;
  });
  await app.streams.addMany('accounts', range(4), { key: 'a' });
  await untilStats(app, target, { dead: 2, active: 1, waiting: 1 });
  await app.admin.redrive(target);
  await app.streams.add('accounts', 4, { key: 'a' });
  await untilStats(app, target, { active: 1, waiting: 4 });
  open();
  await untilStats(app, target);
  expect(started).toEqual([0, 1, 2, 3, 0, 1, 4]);
  expect(await redis.client.keys('*lanes')).toEqual([]);
});

it('goes on past messages that expired or were deleted while they waited', async () => {
  const { open, opened } = gate();
  const started: string[] = [];
  const app = await startOrdered({}, (text) => (started.push(text), opened));
  const add = (text: string, ttl?: number) => app.streams.add('accounts', text, { key: 'a', ttl });
  const ids = await Promise.all([add('first'), add('expired', 1), add('deleted'), add('last')]);
  const sentAt = Date.now();
  await untilStats(app, target, { active: 1, waiting: 3 });
  await redis.client.xdel('accounts', ids[2]);
  await until(() => Date.now() > sentAt + 1);
  open();
  await untilStats(app, target);
  expect(started).toEqual(['first', 'last']);
});

it('takes 7, 7n and "7" for one key, and no key for another', async () => {
  const { open, opened } = gate();
  const started: number[] = [];
  const app = await startOrdered({}, (n) => (started.push(n), opened));
  for (const [n, key] of [7, 7n, '7', undefined, undefined].entries()) {
    await app.streams.add('accounts', n, { key });
  }
  await untilStats(app, target, { active: 2, waiting: 3 });
  await until(() => started.length >= 2);
  expect(started).toEqual([0, 3]);
  open();
});

it('says so when the key function gives no key', async () => {
  const app = await startOrdered({ key: (payload) => payload.acountId }, () => {});
  await app.streams.add('accounts', { accountId: 1 });
  await until(() => app.logs.some((line) => line.includes('key function')));
});

it('keeps order for any keys, outcomes, batches and partitions', async () => {
  const message = fc.record({
    key: fc.constantFrom('a', 'behind', 'tail a', '1-0', ' ', 'é\n{x}'),
    setbacks: fc.array(fc.constantFrom('retry', 'postpone'), { maxLength: 2 }),
    dies: fc.boolean(),
    ticks: fc.nat(3),
  });
  const scenario = fc.record({
    messages: fc.array(message, { minLength: 20, maxLength: 50 }),
    concurrency: fc.integer({ min: 1, max: 6 }),
    size: fc.integer({ min: 1, max: 4 }),
    partitions: fc.constantFrom(undefined, 3),
  });
  let serial = 0;

  const holds = fc.asyncProperty(scenario, async ({ messages, concurrency, size, partitions }) => {
    const stream = defineStream<number>(`s${serial++}`, {
      partitions,
      key: (n) => messages[n]!.key,
    });
    const steps: { key: string; step: string }[] = [];
    const runs = messages.map(() => 0);
    const run = async (n: number) => {
      const { key, setbacks, dies, ticks } = messages[n]!;
      steps.push({ key, step: `start ${n}` });
      for (const _ of range(ticks)) await tick();
      steps.push({ key, step: `end ${n}` });
      const setback = setbacks[runs[n]!++];
      if (setback) throw setback === 'retry' ? new Error('again') : new PostponeError(1);
      if (dies) throw new UnrecoverableError('never');
    };
    const handle = (batch: number[], ctx) =>
      Promise.all(batch.map((n, index) => run(n).catch((error) => ctx.fail(index, error))));
    const options = { group: 'g', ordered: true, backoff: 0, concurrency, batch: { size } };
    const providers = [handler(OnStreamMessage(stream, options) as any, handle)];
    const apps = await Promise.all(range(2).map(() => start({ providers })));
    await apps[0]!.streams.addMany(stream, range(messages.length));
    const dead = messages.filter(({ dies }) => dies).length;
    await untilStats(apps[0]!, { stream, group: 'g' }, { dead });
    await Promise.all(apps.map((app) => app.close()));

    const expected = messages.flatMap(({ key, setbacks }, n) =>
      range(setbacks.length + 1).flatMap(() => [
        { key, step: `start ${n}` },
        { key, step: `end ${n}` },
      ]),
    );
    const byKey = (a, b) => a.key.localeCompare(b.key);
    expect(steps.toSorted(byKey)).toEqual(expected.toSorted(byKey));
  });
  await fc.assert(holds, { seed: 5, numRuns: 12, endOnFailure: true });
});
