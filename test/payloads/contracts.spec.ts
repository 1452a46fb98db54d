import { expect, it } from '@jest/globals';
import {
  ConfigurationError,
  defineChannel,
  defineDelayedSet,
  defineList,
  defineStream,
  InvalidPayloadError,
  OnListItem,
  OnStreamMessage,
} from 'nestjs-redis-mq';
import { z } from 'zod';
import { handler, type TestApp, useApps } from '../support/app.js';
import { useRedis } from '../support/redis.js';
import { untilStats } from '../support/stats.js';
import { until } from '../support/until.js';
import { useWorkers } from '../support/use-workers.js';

const redis = useRedis();
const start = useApps(redis);
const startWorker = useWorkers(redis);

const schema = z.object({ lines: z.array(z.object({ quantity: z.int().positive() })) });
const good = { lines: [{ quantity: 1 }] };
const bad = { lines: [{ quantity: 1 }, { quantity: -1 }] };
const stream = defineStream('s', { schema });
const list = defineList('l', { schema });

it.each<[string, (app: TestApp) => Promise<unknown>]>([
  ['add', (app) => app.streams.add(stream, bad)],
  ['a delayed add', (app) => app.streams.add(stream, bad, { delay: 1 })],
  ['addMany', (app) => app.streams.addMany(stream, [good, bad])],
  ['push', (app) => app.lists.push(list, bad, { deduplicate: { id: 1, window: 60_000 } })],
  ['pushMany', (app) => app.lists.pushMany(list, [good, bad])],
  ['publish', (app) => app.channels.publish(defineChannel('c', { schema }), bad)],
  ['schedule', (app) => app.delayed.schedule(defineDelayedSet('d', { schema }), bad, { delay: 1 })],
])('%s refuses a bad payload, names the field and stores nothing', async (_, send) => {
  const sending = send(await start());
  await expect(sending).rejects.toThrow(InvalidPayloadError);
  await expect(sending).rejects.toThrow('lines.1.quantity');
  expect(await redis.client.keys('*')).toEqual([]);
});

it('waits for an asynchronous schema', async () => {
  const known = z.object({ user: z.string().refine(async (user) => user === 'ada', 'unknown') });
  const users = defineList('users', { schema: known });
  const { lists } = await start();
  await expect(lists.push(users, { user: 'bob' })).rejects.toThrow('user: unknown');
  await lists.push(users, { user: 'ada' });
  expect(await redis.client.lrange('users', 0, -1)).toEqual(['{"user":"ada"}']);
});

it('stores the input of a schema, and transforms it once for the handler', async () => {
  const doubled = defineStream('n', { schema: z.number().transform((n) => n * 2) });
  const seen: number[] = [];
  const on = OnStreamMessage(doubled, { group: 'g' }) as MethodDecorator;
  const app = await start({ providers: [handler(on, (n) => seen.push(n))] });
  await app.streams.add(doubled, 21);
  await until(() => seen.length === 1);
  expect(seen).toEqual([42]);
  expect(await app.admin.range(doubled)).toMatchObject([{ payload: 21 }]);
});

it('dead-letters what another process sent past the schema', async () => {
  const seen: unknown[] = [];
  const on = OnListItem(list) as MethodDecorator;
  const app = await start({ providers: [handler(on, (payload) => seen.push(payload))] });
  await (await startWorker()).call('ListProducer', 'pushMany', 'l', [bad, good]);
  await untilStats(app, { list }, { dead: 1 });
  expect(seen).toEqual([good]);
  expect(await app.admin.deadLetters({ list })).toMatchObject([
    { payload: bad, attempts: 1, error: expect.stringContaining('lines.1.quantity') },
  ]);
});

it("gives a contract's codec to the producer, the handler and the admin", async () => {
  const codec = {
    encode: (parts: any) => parts.join('|'),
    decode: (bytes: Buffer) => bytes.toString().split('|'),
  };
  const rows = defineList<string[]>('rows', { codec });
  const app = await start();
  await app.lists.push(rows, ['a', 'b']);
  expect(await redis.client.lrange('rows', 0, -1)).toEqual(['a|b']);
  expect(await app.admin.peek({ list: rows })).toMatchObject([{ payload: ['a', 'b'] }]);

  const seen: unknown[] = [];
  await start({ providers: [handler(OnListItem(rows) as any, (row) => seen.push(row))] });
  await until(() => seen.length === 1);
  expect(seen).toEqual([['a', 'b']]);
});

it("applies a contract's retention", async () => {
  const brief = defineStream<number>('brief', { retention: { maxLength: 0 } });
  const app = await start();
  await app.streams.addMany(brief, [1, 2, 3]);
  await start({ providers: [handler(OnStreamMessage('brief', { group: 'g' }), () => {})] });
  await until(async () => (await redis.client.xlen('brief')) === 0);
});

it('refuses a contract of another kind', async () => {
  const app = await start();
  await expect(app.streams.add(list as any, good)).rejects.toThrow('not a list contract');
  await expect(app.admin.stats({ list: stream as any })).rejects.toThrow('not a stream contract');
  const providers = [handler(OnListItem(stream as any), () => {})];
  await expect(start({ providers })).rejects.toThrow(/Handlers.handle.*not a stream contract/);
});

it.each<[string, () => unknown]>([
  ['name', () => defineStream('')],
  ['partitions', () => defineStream('s', { partitions: 0 })],
  ['partitions', () => defineStream('s', { partitions: 257 })],
  ['partitions', () => defineList('l', { partitions: 2 } as any)],
  ['key', () => defineStream('s', { key: 'id' as any })],
  ['schema', () => defineList('l', { schema: {} as any })],
  ['codec', () => defineChannel('c', { codec: 'fields' as any })],
])('refuses a bad %s where the contract is declared', (option, define) => {
  expect(define).toThrow(ConfigurationError);
  expect(define).toThrow(option);
});
