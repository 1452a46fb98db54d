import { MessagePattern } from '@nestjs/microservices';
import { describe, expect, it } from '@jest/globals';
import { ConfigurationError, defineStream, OnJob, OnListItem } from 'nestjs-redis-mq';
import { firstValueFrom } from 'rxjs';
import { handler, range, type TestApp, useApps } from '../support/app.js';
import { useRedis } from '../support/redis.js';
import { sources } from '../support/sources.js';
import { untilStats } from '../support/stats.js';
import { controller, useTransport } from '../support/transport.js';
import { until } from '../support/until.js';

// The last value that the manual allows for an option works, and the next is refused by name.

const redis = useRedis();
const start = useApps(redis);
const { serve, connect } = useTransport(redis);

const LONGEST = 2 ** 31 - 1;
const CENTURY = 100 * 365 * 86_400_000;
const durable = sources.filter((source) => source.target);

async function expectRefusal(name: string, attempt: () => unknown) {
  const outcome = (async () => attempt())();
  await expect(outcome).rejects.toThrow(ConfigurationError);
  await expect(outcome).rejects.toThrow(`"${name}"`);
}

/** Outlasts a timer that has overflowed, which Node fires after a millisecond. */
const slowly = async <Value>(value: Value) => (await redis.cli('PING'), value);

describe.each(durable)('$title', ({ on, send, target }) => {
  it.each([
    ['timeout', { timeout: LONGEST }, { timeout: LONGEST + 1 }],
    ['lease', { lease: LONGEST }, { lease: LONGEST + 1 }],
    ['lease', { lease: 100 }, { lease: 99 }],
    ['per', { rateLimit: { max: 1, per: LONGEST } }, { rateLimit: { max: 1, per: LONGEST + 1 } }],
  ])('takes a handler whose %s is at its limit: %j', async (name, last, beyond) => {
    await expectRefusal(name, () => start({ providers: [handler(on(beyond), () => {})] }));
    const finished: unknown[] = [];
    const handle = async (payload) => finished.push(await slowly(payload));
    const app = await start({ providers: [handler(on({ ...last, attempts: 1 }), handle)] });
    await send(app, 1);
    await until(() => finished.length > 0);
    await untilStats(app, target!);
  });

  it('keeps a send for a century, and for no longer', async () => {
    const seen: unknown[] = [];
    const app = await start({ providers: [handler(on(), (payload) => seen.push(payload))] });
    await expectRefusal('delay', () => send(app, 'never', { delay: CENTURY + 1 }));
    const sentAt = Date.now();
    await send(app, 'later', { delay: CENTURY, ttl: CENTURY });
    await send(app, 'now', { ttl: CENTURY });
    await until(() => seen.length > 0);
    const [later] = await app.admin.peek(target!, { state: 'scheduled' });
    expect(later!.dueAt!.getTime() - CENTURY).toBeGreaterThanOrEqual(sentAt);
    expect(later!.dueAt!.getTime() - CENTURY).toBeLessThanOrEqual(Date.now() + 1);
    expect(seen).toEqual(['now']);
  });
});

it.each(['sendTimeout', 'shutdownTimeout'])('takes a %s of 2³¹−1 ms', async (name) => {
  await expectRefusal(name, () => start({ options: { [name]: LONGEST + 1 } }));
  const steps: string[] = [];
  const handle = async () => (steps.push('started'), steps.push(await slowly('finished')));
  const app = await start({
    options: { [name]: LONGEST },
    providers: [handler(OnJob('work'), handle)],
  });
  const { id } = await app.jobs.add('work', null);
  await until(() => steps.length > 0, { interval: 0 });
  await app.close();
  expect(await (await start()).jobs.get('work', id)).toMatchObject({ state: 'completed' });
});

it('waits 2³¹−1 ms for the result of a job', async () => {
  const app = await start({ providers: [handler(OnJob('work'), slowly)] });
  const { id } = await app.jobs.add('work', 7);
  await expectRefusal('timeout', () => app.jobs.result('work', id, { timeout: LONGEST + 1 }));
  expect(await app.jobs.result('work', id, { timeout: LONGEST })).toBe(7);
});

it('waits 2³¹−1 ms for a reply of the transport', async () => {
  await expectRefusal('timeout', () => connect({ timeout: LONGEST + 1 }));
  await serve([controller(MessagePattern('echo'), slowly)]);
  expect(await firstValueFrom(connect({ timeout: LONGEST }).send('echo', 7))).toBe(7);
});

it('takes a batch as large as its rate limit', async () => {
  const batches: unknown[] = [];
  const rateLimit = { max: 5, per: 60_000 };
  const startWith = (size: number) => {
    const on = OnListItem('work', { batch: { size, wait: 60_000 }, rateLimit });
    return start({ providers: [handler(on, (batch) => batches.push(batch))] });
  };
  await expect(startWith(6)).rejects.toThrow('a batch of 6 can never start');
  await (await startWith(5)).lists.pushMany('work', range(5));
  expect(await until(() => batches[0])).toEqual(range(5));
});

it('reads a score below 10¹¹ as seconds', async () => {
  const app = await start();
  await redis.client.zadd('work', 1e11 - 1, 'seconds', 1e11, 'milliseconds');
  const peek = (state) => app.admin.peek({ delayed: 'work' }, { state });
  expect(await peek('waiting')).toMatchObject([{ payload: 'milliseconds' }]);
  expect(await peek('scheduled')).toMatchObject([{ payload: 'seconds' }]);

  await expectRefusal('at', () => app.delayed.schedule('work', 1, { at: 1e11 - 1 }));
  await app.delayed.schedule('work', 'past', { at: 1e11 });
  expect(await peek('waiting')).toHaveLength(2);
});

it('runs a stream of 256 partitions', async () => {
  await expectRefusal('partitions', () => defineStream('work', { partitions: 257 }));
  const stream = defineStream<number>('work', { partitions: 256 });
  const target = { stream, group: 'workers' };
  const app = await start();
  // With no key, they take turns.
  await Promise.all(range(256).map((n) => app.streams.add(stream, n)));
  await app.streams.addMany(stream, range(3), { key: 'k' });
  const used: string[] = [];
  const options = { ordered: true, concurrency: 100 };
  await app.workers.start(target, (_, ctx) => void used.push(ctx.source), options);
  await until(() => used.length >= 259);
  await untilStats(app, target);
  expect([used.length, new Set(used).size]).toEqual([259, 256]);
});

describe('a job', () => {
  const LABEL = 'é'.repeat(256);
  const edges: [string, last: string | number, beyond: string | number][] = [
    ['id', LABEL, `${LABEL}x`],
    ['key', LABEL, `${LABEL}x`],
    ['priority', 2_097_152, 2_097_153],
    ['priority', -2_097_152, -2_097_153],
  ];

  it.each(edges)('takes the last %s that is allowed (%#)', async (name, last, beyond) => {
    const on = OnJob('work', { perKey: { concurrency: 1, rateLimit: { max: 1, per: 60_000 } } });
    const app = await start({ providers: [handler(on, (n) => n)] });
    await expectRefusal(name, () => app.jobs.add('work', 1, { [name]: beyond }));
    const { id } = await app.jobs.add('work', 7, { [name]: last });
    expect(await app.jobs.result('work', id)).toBe(7);
    expect(await app.jobs.get('work', id)).toMatchObject({ [name]: last });
  });

  it.each(edges)('from add-job.lua takes the same %s (%#)', async (name, last, beyond) => {
    const app = await start({ providers: [handler(OnJob('work'), (n) => n)] });
    const add = (value) => redis.cli('--eval', 'dist/add-job.lua', 'work', ',', 7, name, value);
    expect(await add(beyond)).toContain(`${name} must be`);
    const [id] = (await add(last)).split('\n');
    expect(await app.jobs.result('work', id!)).toBe(7);
    expect(await app.jobs.get('work', id!)).toMatchObject({ [name]: last });
  });
});

type Read = (app: TestApp, limit?: number) => Promise<unknown[]>;

it.each<[string, number, Read]>([
  ['range', 10_000, (app, limit) => app.admin.range('stream', { limit })],
  ['peek', 1_000, (app, limit) => app.admin.peek({ stream: 'stream' }, { limit })],
  [
    'jobs',
    1_000,
    async (app, limit) => (await app.jobs.list('job', { state: 'waiting', limit })).jobs,
  ],
])('gives a page of %s with 100 by default, and %d at most', async (_, most, read) => {
  const app = await start();
  await app.streams.addMany('stream', range(most + 1));
  await app.jobs.addMany('job', range(1_001));
  await expectRefusal('limit', () => read(app, most + 1));
  expect(await read(app)).toHaveLength(100);
  expect(await read(app, most)).toHaveLength(most);
});

it('lists 10,000 queues, and forgets the one that was sent to longest ago', async () => {
  const known = range(9_999).flatMap((n) => [n, JSON.stringify(['list', `old ${n}`])]);
  await redis.client.zadd('mq:queues', ...known);
  const app = await start();
  // A send also forgets a few queues that no longer exist.
  const pipeline = redis.client.pipeline();
  for (const n of range(9_999)) pipeline.lpush(`old ${n}`, 1);
  await pipeline.exec();
  const isListed = async (name: string) =>
    (await redis.client.zscore('mq:queues', JSON.stringify(['list', name]))) !== null;

  await app.lists.push('last', 1);
  await until(() => isListed('last'));
  expect(await isListed('old 0')).toBe(true);
  await app.lists.push('beyond', 1);
  await until(() => isListed('beyond'));
  expect([await isListed('old 0'), await isListed('old 1')]).toEqual([false, true]);
});
