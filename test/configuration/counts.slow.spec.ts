import { describe, expect, it } from '@jest/globals';
import { MessagePattern } from '@nestjs/microservices';
import { OnChannel, OnListItem, type Target, UnrecoverableError } from 'nestjs-redis-mq';
import { from } from 'rxjs';
import { gate, handler, range, type TestApp, useApps } from '../support/app.js';
import { useRedis } from '../support/redis.js';
import { sources, type SourceUnderTest } from '../support/sources.js';
import { untilStats } from '../support/stats.js';
import { all, controller, useTransport } from '../support/transport.js';
import { until } from '../support/until.js';

// Lua cannot unpack 8,000 values, and a script that fails keeps the writes that it has made. So these
// tests take as many messages as the limits allow through each step at once.

const redis = useRedis();
const start = useApps(redis);
const { serve, connect } = useTransport(redis);

const MOST = 10_000;
const MIB = 2 ** 20;
const sendAll = (app: TestApp, { send }: SourceUnderTest, count: number) =>
  Promise.all(range(count).map((n) => send(app, n)));
const sorted = (numbers: number[]) => numbers.toSorted((a, b) => a - b);

/** A batch of outcomes that fails halfway is repeated and then finds nothing to do, so `stats` can look right. */
async function expectAllHandled(app: TestApp, target: Target, count: number) {
  await untilStats(app, target);
  expect(app.events.filter((event) => event.type === 'fault')).toEqual([]);
  expect((await app.admin.inspect(target)).totals.handled).toBe(count);
}

// Partitions only spread the same messages over more scripts.
const durable = sources.filter(({ target, title }) => target && !title.includes('partitioned'));

describe.each(durable)('$title', (source) => {
  const target = source.target!;

  /** Starts a handler with every slot busy. All its runs then end in the tick of `open`. */
  async function fillSlots(end: () => unknown, options?: object) {
    const { open, opened } = gate();
    const seen: number[] = [];
    const on = source.on({ concurrency: MOST, ...options });
    const app = await start({ providers: [handler(on, (n) => (seen.push(n), opened.then(end)))] });
    await until(() => seen.length >= MOST);
    return { app, seen, open };
  }

  it('runs 10,000 at once, and stores their successes of one tick', async () => {
    const tooMany = handler(source.on({ concurrency: MOST + 1 }), () => {});
    await expect(start({ providers: [tooMany] })).rejects.toThrow('"concurrency" must be');
    await sendAll(await start(), source, MOST + 1);
    const { app, seen, open } = await fillSlots(() => {});
    expect(seen).toHaveLength(MOST);
    open();
    await expectAllHandled(app, target, MOST + 1);
    expect(sorted(seen)).toEqual(range(MOST + 1));
  });

  it('dead-letters 10,000 in one tick, lists them in one page, and runs them again by id', async () => {
    await sendAll(await start(), source, MOST);
    const refusal = new UnrecoverableError('no');
    const failing = await fillSlots(() => Promise.reject(refusal));
    failing.open();
    await untilStats(failing.app, target, { dead: MOST });
    await failing.app.close();

    const { admin } = await start();
    await expect(admin.deadLetters(target, { limit: MOST + 1 })).rejects.toThrow('"limit" must be');
    expect(await admin.deadLetters(target)).toHaveLength(100);
    const ids = (await admin.deadLetters(target, { limit: MOST })).map(({ id }) => id);
    expect(await admin.redrive(target, ids)).toBe(MOST);
    const { app, seen, open } = await fillSlots(() => {});
    open();
    await expectAllHandled(app, target, MOST);
    expect(sorted(seen)).toEqual(range(MOST));
  });

  if (source.batches) {
    it('gives a batch of 10,000', async () => {
      const batches: number[][] = [];
      const startWith = (size: number) => {
        const on = source.on({ batch: { size, wait: 2 ** 31 - 1 } });
        return start({ providers: [handler(on, (batch) => batches.push(batch))] });
      };
      await expect(startWith(MOST + 1)).rejects.toThrow('"size" must be');
      const app = await startWith(MOST);
      await sendAll(app, source, MOST);
      await expectAllHandled(app, target, MOST);
      expect(batches.map(sorted)).toEqual([range(MOST)]);
    });
  }
});

it.each([
  ['1,000 messages', 1_000, 1],
  ['4 MiB', 4, MIB],
])('sends %s in one batch, and splits a longer run', async (_, most, size) => {
  const app = await start();
  async function pushesFor(count: number) {
    await redis.client.config('RESETSTAT');
    await app.lists.pushMany('work', Array(count).fill(Buffer.alloc(size)));
    return /cmdstat_lpush:calls=(\d+)/.exec(await redis.client.info('commandstats'))![1];
  }
  expect([await pushesFor(most), await pushesFor(most + 1)]).toEqual(['1', '2']);
  expect(await redis.client.llen('work')).toBe(2 * most + 1);
});

it('reads 1,000 messages at most at once', async () => {
  await (await start()).lists.pushMany('work', range(1_001));
  // The ids of one read start alike.
  const reads: string[] = [];
  const note = (_, { id }) => reads.push(id.split('-')[0]);
  await start({ providers: [handler(OnListItem('work', { concurrency: 2_000 }), note)] });
  await until(() => reads.length === 1_001);
  expect(reads.filter((read) => read === reads[0])).toHaveLength(1_000);
});

it.each([
  ['100,000 messages', 100_000, 1],
  ['64 MiB', 64, MIB],
])('buffers %s of a channel, and drops the next', async (_, most, size) => {
  const { open, opened } = gate();
  let count = 0;
  const app = await start({ providers: [handler(OnChannel('news'), () => (count++, opened))] });
  await app.channels.publish('news', 'running');
  await until(() => count === 1);
  // Or Redis would cut the subscriber off.
  await redis.client.config('SET', 'client-output-buffer-limit', 'pubsub 0 0 0');
  const publish = "for _ = 1, ARGV[1] do redis.call('PUBLISH', 'news', ARGV[2]) end";
  await redis.client.eval(publish, 0, most + 1, 'x'.repeat(size));
  const dropped = await until(() => app.events.find((event) => event.type === 'dropped'));
  expect(dropped).toMatchObject({ reason: 'overflow', count: 1 });
  open();
  await until(() => count === most + 1);
});

it('searches 500 messages in a step', async () => {
  const app = await start();
  await app.lists.pushMany('work', range(501));
  const steps: number[] = [];
  for await (const { searched } of app.admin.find({ list: 'work' }, 'none')) steps.push(searched);
  expect(steps.filter((searched) => searched > 0)).toEqual([500, 1]);
});

it('carries 10,000 replies that a handler of the transport gives in one tick', async () => {
  await serve([controller(MessagePattern('count'), (count) => from(range(count)))]);
  expect(await all(connect().send('count', MOST))).toEqual(range(MOST));
});
