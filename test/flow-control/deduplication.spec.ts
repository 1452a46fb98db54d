import { describe, expect, it } from '@jest/globals';
import { defineStream, OnListItem, OnStreamMessage } from 'nestjs-redis-mq';
import { handler, range, type TestApp, useApps } from '../support/app.js';
import { useRedis } from '../support/redis.js';
import { until } from '../support/until.js';
import { useWorkers } from '../support/use-workers.js';

const redis = useRedis();
const start = useApps(redis);
const startWorker = useWorkers(redis);
const once = (id: string | number | bigint, window = 600_000) => ({ deduplicate: { id, window } });

it('stores one of the sends that processes race, and tells only its sender so', async () => {
  const workers = await Promise.all(range(2).map(() => startWorker()));
  const partitioned = defineStream('parts', { partitions: 4 });
  const app = await start();
  for (const [producer, method, queue, target] of [
    ['StreamProducer', 'add', 'events', { stream: 'events', group: 'g' }],
    ['StreamProducer', 'add', partitioned, { stream: partitioned, group: 'g' }],
    ['ListProducer', 'push', 'jobs', { list: 'jobs' }],
  ] as const) {
    const race = (id: number) =>
      Promise.all(workers.map((worker) => worker.call(producer, method, queue, id, once(id))));
    const results = await Promise.all(range(50).map(race));
    expect(results.map((pair) => pair.filter(Boolean).length)).toEqual(range(50).map(() => 1));
    expect(await app.admin.stats(target)).toMatchObject({ waiting: 50 });
  }
});

describe.each([
  {
    kind: 'stream',
    repeat: null,
    on: OnStreamMessage('q', { group: 'g' }),
    send: (app: TestApp, payload: unknown, options: object, name = 'q'): Promise<unknown> =>
      app.streams.add(name, payload, options),
  },
  {
    kind: 'list',
    repeat: false,
    on: OnListItem('q'),
    send: (app: TestApp, payload: unknown, options: object, name = 'q'): Promise<unknown> =>
      app.lists.push(name, payload, options),
  },
])('on a $kind', ({ repeat, on, send }) => {
  it('keeps the first of one tick, in order among other sends', async () => {
    const seen: string[] = [];
    const app = await start({ providers: [handler(on, (text) => seen.push(text))] });
    const results = await Promise.all([
      send(app, 'a', once(1)),
      send(app, 'b', once('1')),
      send(app, 'c', {}),
      send(app, 'd', once(1n)),
      send(app, 'e', once('{2} \n')),
    ]);
    expect(results.map((result) => result === repeat)).toEqual([false, true, false, true, false]);
    await until(() => seen.includes('e'));
    expect(seen).toEqual(['a', 'c', 'e']);
    expect(await send(app, 'handled by now', once(1))).toBe(repeat);
    expect(await send(app, 'elsewhere', once(1), 'other')).toBeTruthy();
  });

  it('ends the window on time, however many repeats come', async () => {
    const app = await start();
    const before = Date.now();
    await send(app, 1, once('id', 100));
    await until(() => send(app, 1, once('id', 100)));
    expect(Date.now() - before).toBeGreaterThanOrEqual(100);
  });

  it('counts a delayed send from when it was made', async () => {
    const seen: string[] = [];
    const app = await start({ providers: [handler(on, (text) => seen.push(text))] });
    expect(await send(app, 'first', { ...once('id'), delay: 50 })).toBeTruthy();
    expect(await send(app, 'at once', once('id'))).toBe(repeat);
    expect(await send(app, 'sooner', { ...once('id'), delay: 1 })).toBe(repeat);
    await until(() => seen.length > 0);
    expect(seen).toEqual(['first']);
  });

  it('does not remember a send that Redis refused', async () => {
    const app = await start();
    await redis.client.set('q', 'taken');
    await expect(send(app, 1, once('id'))).rejects.toThrow('holds a string');
    await redis.client.del('q');
    expect(await send(app, 1, once('id'))).toBeTruthy();
  });

  it.each([{ id: 'a' }, { window: 1 }, { id: '', window: 1 }, { id: 'a', window: 0 }, 'a'])(
    'refuses deduplicate: %j',
    async (deduplicate) => {
      await expect(send(await start(), 1, { deduplicate })).rejects.toThrow('deduplicate');
    },
  );
});

it('remembers an id in the partition of its key', async () => {
  const stream = defineStream('parts', { partitions: 4 });
  const { streams } = await start();
  expect(await streams.add(stream, 1, { key: 'a', ...once('id') })).not.toBeNull();
  expect(await streams.add(stream, 1, { key: 'a', ...once('id') })).toBeNull();
  expect(await streams.add(stream, 1, { key: 'b', ...once('id') })).not.toBeNull();
});

it('is refused where it cannot apply', async () => {
  const { streams, lists, channels, delayed } = await start();
  const options: any = once('id');
  await expect(streams.addMany('s', [1], options)).rejects.toThrow('deduplicate');
  await expect(lists.pushMany('l', [1], options)).rejects.toThrow('deduplicate');
  await expect(channels.publish('c', 1, options)).rejects.toThrow('deduplicate');
  await expect(delayed.schedule('d', 1, { delay: 1, ...options })).rejects.toThrow('deduplicate');
});
