import { describe, expect, it } from '@jest/globals';
import { defineStream, OnStreamMessage, UnrecoverableError } from 'nestjs-redis-mq';
import { handler, range, useApps } from '../support/app.js';
import { useRedis } from '../support/redis.js';
import { untilStats } from '../support/stats.js';
import { until } from '../support/until.js';
import { useWorkers } from '../support/use-workers.js';

const redis = useRedis();
const start = useApps(redis);
const startWorker = useWorkers(redis);

const split = (partitions?: number) => defineStream<number>('orders', { partitions });
const lengths = () => Promise.all(range(4).map((n) => redis.client.xlen(`orders:${n}`)));
const startHandler = (partitions: number | undefined, options: any, handle = (_: any) => {}) =>
  start({ providers: [handler(OnStreamMessage(split(partitions), options) as any, handle)] });

it('sends a key to the same partition from every process', async () => {
  const [app, worker] = await Promise.all([start(), startWorker()]);
  // CLUSTER KEYSLOT foo is 12182.
  await app.streams.add(split(4), 1, { key: 'foo' });
  await worker.call('StreamProducer', 'add', split(4), 2, { key: 'foo' });
  expect(await lengths()).toEqual([0, 0, 2, 0]);
  await expect(worker.call('StreamProducer', 'add', split(3), 3)).rejects.toThrow('4 partitions');
});

it('deals out messages that have no key', async () => {
  const stream = split(4);
  await (await start()).streams.addMany(stream, range(20));
  expect(await lengths()).toEqual([5, 5, 5, 5]);
});

it('does not let a full partition starve the others', async () => {
  const seen: number[] = [];
  const app = await start();
  await app.streams.addMany(split(4), range(3_000), { key: 'foo' });
  await app.streams.add(split(4), -1, { key: 'bar' });
  await startHandler(4, { group: 'g' }, (n) => void seen.push(n));
  await until(() => seen.includes(-1));
  expect(seen.indexOf(-1)).toBeLessThan(1_500);
});

it('does not fetch large messages from all partitions at once', async () => {
  const batches: number[] = [];
  const stream = defineStream<string>('orders', { partitions: 32 });
  const app = await start();
  await app.streams.addMany(stream, Array(320).fill('x'.repeat(100 * 1024)));
  // The answer to a question comes after those to the fetches that are under way.
  const handle = (batch: any) => (
    batches.push(batch.length),
    app.admin.stats({ stream, group: 'g' })
  );
  await app.workers.start({ stream, group: 'g' }, handle, { batch: { size: 1_000 } });
  await untilStats(app, { stream: 'orders', group: 'g' });
  expect(Math.max(...batches)).toBeLessThan(100);
  expect(batches.reduce((sum, length) => sum + length)).toBe(320);
});

it('lets the admin mend one dead letter, given only the name', async () => {
  const seen: number[] = [];
  const app = await startHandler(4, { group: 'g' }, (n) => {
    if (seen.push(n) <= 8) throw new UnrecoverableError('no');
  });
  const target = { stream: 'orders', group: 'g' };
  await app.streams.addMany(split(4), range(8));
  await untilStats(app, target, { dead: 8 });
  const [letter] = await app.admin.deadLetters(target, { offset: 5, limit: 1 });
  expect(await app.admin.redrive(target, [letter!.id])).toBe(1);
  await untilStats(app, target, { dead: 7 });
  expect(seen.slice(8)).toEqual([letter!.payload]);
});

const users = {
  producer: async (partitions) => (await start()).streams.add(split(partitions), 1),
  'delaying producer': async (partitions) =>
    (await start()).streams.add(split(partitions), 1, { delay: 600_000 }),
  group: (partitions) => startHandler(partitions, { group: 'g' }),
  broadcast: (partitions) => startHandler(partitions, { broadcast: true }),
};

describe.each([
  [4, 2, /4 partitions.*2 partitions/],
  [2, 4, /2 partitions.*4 partitions/],
  [4, undefined, /is a stream of 4 partitions/],
  [undefined, 4, /holds a stream, not a stream of 4 partitions/],
])('with %s partitions in use and %s expected', (inUse, expected, reason) => {
  describe.each(['producer', 'group'] as const)('after a %s', (first) => {
    it.each(Object.keys(users))('a %s fails', async (second) => {
      await users[first](inUse);
      await expect(users[second](expected)).rejects.toThrow(reason);
    });
  });

  if (expected === undefined) return;
  it('the admin fails', async () => {
    await users.group(inUse);
    const { admin } = await start();
    await expect(admin.pause({ stream: split(expected), group: 'g' })).rejects.toThrow(reason);
  });
});
