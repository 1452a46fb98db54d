import { expect, it } from '@jest/globals';
import { defineStream, OnStreamMessage, StreamReader } from 'nestjs-redis-mq';
import { gate, handler, range, useApps } from '../support/app.js';
import { useRedis } from '../support/redis.js';
import { untilStats } from '../support/stats.js';
import { until } from '../support/until.js';

const redis = useRedis();
const start = useApps(redis);
const target = { stream: 'orders', group: 'g' };
const worker = (options = {}, stream: any = 'orders') =>
  handler(OnStreamMessage(stream, { group: 'g', ...options }) as any, () => {});
/** Each has 100,000 bytes, so 671 make 64 MiB. */
const payloads = (count: number) => range(count).map((n) => String(n).padEnd(100_000, 'x'));
const untilLength = (low: number, high: number, names = ['orders']) =>
  until(async () => {
    const length = (await Promise.all(names.map((name) => redis.client.xlen(name)))).reduce(
      (a, b) => a + b,
    );
    expect(length).toBeLessThanOrEqual(high);
    return length;
  }).then((length) => expect(length).toBeGreaterThanOrEqual(low));

it('keeps about 64 MiB by default, and tells those who ask for what is gone', async () => {
  const app = await start({ providers: [worker()] });
  const ids = await app.streams.addMany('orders', payloads(900));
  await untilLength(630, 700);

  const told = () => app.logs.filter((line) => line.includes('that have been trimmed'));
  const reader = app.module.get(StreamReader);
  const open = (from) =>
    new Promise<void>((onReady) => reader.observe('orders', { from, onReady }).subscribe());
  await open(ids.at(-2));
  await open('latest');
  await app.admin.createGroup({ ...target, group: 'recent' }, ids.at(-2));
  expect(told()).toEqual([]);
  await open(ids[0]);
  await app.admin.rewindGroup({ ...target, group: 'recent' }, 'beginning');
  expect(told()).toEqual([
    expect.stringContaining('StreamReader.observe'),
    expect.stringContaining('"recent"'),
  ]);
  const late = await start({ providers: [worker({ group: 'late' })] });
  expect(late.logs.join()).toContain('The new group "late" asks for entries');
});

it('keeps to that behind an entry that is still running, and tells of the gap', async () => {
  const { open, opened } = gate();
  const on = OnStreamMessage('orders', { group: 'g', concurrency: 4 });
  const app = await start({ providers: [handler(on, (payload) => payload === 'slow' && opened)] });
  const slow = await app.streams.add('orders', 'slow');
  await app.streams.addMany('orders', payloads(900));
  await untilLength(630, 700);
  expect(await app.admin.range('orders', { limit: 1 })).toMatchObject([{ id: slow }]);
  await app.admin.createGroup({ ...target, group: 'late' }, slow!);
  expect(app.logs.join()).toContain('"late" asks for entries of "orders" that have been trimmed');
  open();
  await untilStats(app, target);
});

it('shares that among the partitions of a stream', async () => {
  const orders = defineStream('orders', { partitions: 2 });
  const app = await start({ providers: [worker({}, orders)] });
  await app.streams.addMany(orders, payloads(900));
  await untilLength(630, 700, ['orders:0', 'orders:1']);
});

it('counts only what every group has acknowledged, and history that nobody measured', async () => {
  const app = await start();
  const ids = await app.streams.addMany('orders', payloads(1_000));
  await app.admin.createGroup({ ...target, group: 'slow' }, ids[799]);
  await start({ providers: [worker({ from: 'latest' })] });
  await untilLength(830, 900);
});

it('never trims the default history past a running broadcast reader', async () => {
  const { open, opened } = gate();
  let seen = 0;
  const reader = handler(OnStreamMessage('orders', { broadcast: true }), () =>
    opened.then(() => seen++),
  );
  const app = await start({ providers: [worker(), reader] });
  await app.streams.add('orders', 'first');
  await until(() => redis.client.exists('orders:mq{orders}:readers'));
  await app.streams.addMany('orders', payloads(900));
  await untilStats(app, target);
  const { id } = (await app.admin.range('orders', { newestFirst: true, limit: 1 }))[0]!;
  await until(
    async () => (await redis.client.hget('orders:mq{orders}:history', 'measured')) === id,
  );
  // A worker trims as it starts.
  await start({ providers: [worker()] });
  expect(await redis.client.xlen('orders')).toBeGreaterThanOrEqual(900);

  open();
  await until(() => seen === 901);
  await untilLength(630, 700);
  await app.close();
  expect(await redis.client.exists('orders:mq{orders}:readers')).toBe(0);
});

it('keeps a retention that the user set, whatever its size and at maxmemory too', async () => {
  const retention = { maxAge: 86_400_000 };
  const app = await start({ providers: [worker({ retention })] });
  await app.streams.addMany('orders', payloads(800));
  await untilStats(app, target);
  await redis.client.config('SET', 'maxmemory', '30mb');
  const refusal = await app.streams.add('orders', 1).catch((error) => error.message);
  await redis.client.config('SET', 'maxmemory', 0);
  expect([refusal, await redis.client.xlen('orders')]).toEqual([
    expect.stringContaining('maxmemory'),
    800,
  ]);
});

it.each([
  ['a group', [worker()]],
  ['no group', []],
])('applies maxBytes to a stream with %s, whoever wrote it', async (_, providers) => {
  const app = await start({ providers });
  await Promise.all(
    range(500).map(() => redis.client.xadd('orders', '*', 'text', 'x'.repeat(988))),
  );
  await app.streams.add('orders', 1, { retention: { maxBytes: 100_000 } });
  await untilLength(94, 105);
});
