import { describe, expect, it } from '@jest/globals';
import {
  type Codec,
  defineChannel,
  defineDelayedSet,
  defineList,
  defineStream,
  InvalidPayloadError,
  SendError,
} from 'nestjs-redis-mq';
import { z } from 'zod';
import { gate, type TestApp, useApps } from '../support/app.js';
import { useKit } from '../support/kit.js';
import { useRedis } from '../support/redis.js';

const redis = useRedis();
const start = useApps(redis);
const startKit = useKit();

const schema = z.object({ at: z.date().optional() });
const dated = { at: new Date(0) };
const keepsDates: Codec = {
  encode: ({ at }: any) => at.toISOString(),
  decode: (data) => ({ at: new Date(data.toString()) }),
};
const asyncSchema = (validate: (value: any) => Promise<any>) => ({
  '~standard': { version: 1 as const, vendor: 'test', validate },
});

describe.each([
  ['Redis', () => start()],
  ['the testing kit', async () => (await startKit()).app],
])('on %s', (_, startApp) => {
  it.each<[string, (app: TestApp) => Promise<unknown>]>([
    ['add', (app) => app.streams.add(defineStream('s', { schema }), dated)],
    ['addMany', (app) => app.streams.addMany(defineStream('s', { schema }), [{}, dated])],
    ['push', (app) => app.lists.push(defineList('l', { schema }), dated, { ttl: 1 })],
    ['publish', (app) => app.channels.publish(defineChannel('c', { schema }), dated)],
    [
      'schedule',
      (app) => app.delayed.schedule(defineDelayedSet('d', { schema }), dated, { delay: 1 }),
    ],
  ])('%s refuses a z.date(), with the field and the fix', async (_, send) => {
    const sending = send(await startApp());
    await expect(sending).rejects.toThrow(InvalidPayloadError);
    await expect(sending).rejects.toThrow(/decoded: at: .*z\.coerce\.date\(\)/);
    expect(await redis.client.keys('*')).toEqual([]);
  });
});

it.each<[string, object, unknown, object?]>([
  ['a bigint', { schema: z.object({ n: z.bigint() }) }, { n: 1n }],
  ['a nested Buffer', { schema: z.object({ n: z.instanceof(Buffer) }) }, { n: Buffer.alloc(1) }],
  ['a Date to transform', { schema: z.date().transform(Number) }, new Date()],
  ['a Date for an asynchronous schema', { schema: schema.refine(async () => true) }, dated],
  ["a number in 'fields'", { schema: z.object({ n: z.int() }), codec: 'fields' }, { n: 1 }],
  [
    "a number in a send's 'fields'",
    { schema: z.object({ n: z.int() }) },
    { n: 1 },
    { codec: 'fields' },
  ],
  ["a Date in a send's JSON", { schema, codec: keepsDates }, dated, { codec: 'json' }],
  ['what the codec cannot read', { schema, codec: { encode: String, decode: JSON.parse } }, {}],
])('refuses %s', async (_, contract, payload, options = {}) => {
  const sending = (await start()).streams.add(defineStream('s', contract), payload, options);
  await expect(sending).rejects.toThrow(InvalidPayloadError);
  expect(await redis.client.keys('*')).toEqual([]);
});

it.each<[string, object, unknown, object?]>([
  ['a coerced Date', { schema: z.object({ at: z.coerce.date() }) }, dated],
  ['a transform to a Date', { schema: z.string().transform((at) => new Date(at)) }, '2001-01-01'],
  ['a large number', { schema: z.number() }, 1.7e18],
  ['a Buffer', { schema: z.instanceof(Buffer) }, Buffer.from('1')],
  ['text that looks like JSON', { schema: z.string() }, '1', { codec: 'text' }],
  ["a Date in the contract's codec", { schema, codec: keepsDates }, dated],
  ["a Date in a send's codec", { schema }, dated, { codec: keepsDates }],
  [
    "what only the contract's codec reads",
    { schema, codec: keepsDates },
    dated,
    { codec: { ...keepsDates, decode: String } },
  ],
])('accepts %s', async (_, contract, payload, options = {}) => {
  await (await start()).lists.push(defineList('l', contract), payload, options);
  expect(await redis.client.llen('l')).toBe(1);
});

it('stores what was encoded, though the codec decodes in place', async () => {
  const codec = {
    encode: (text) => Buffer.from(text).reverse(),
    decode: (data) => String(data.reverse()),
  };
  await (await start()).lists.push(defineList('l', { schema: z.string(), codec }), 'abc');
  expect(await redis.client.lrange('l', 0, -1)).toEqual(['cba']);
});

it('keeps the order of sends that are checked twice, once and not at all', async () => {
  const { lists } = await start();
  const list = defineList('l', {
    schema: z.object({ n: z.int(), at: z.coerce.date().optional() }),
  });
  await Promise.all([
    lists.push(list, { n: 1, ...dated }, { codec: 'json' }),
    lists.push(list, { n: 2 }),
    lists.push('l', { n: 3 }),
  ]);
  expect((await redis.client.lrange('l', 0, -1)).map((item) => JSON.parse(item).n)).toEqual([
    3, 2, 1,
  ]);
});

describe('an asynchronous schema', () => {
  it('is asked once about a payload that arrives unchanged, which is stored as it was given', async () => {
    let calls = 0;
    const list = defineList('l', { schema: asyncSchema(async (value) => (calls++, { value })) });
    const payload = { n: 1 };
    const sending = (await start()).lists.push(list, payload);
    payload.n = 2;
    await sending;
    expect([calls, await redis.client.lrange('l', 0, -1)]).toEqual([1, ['{"n":1}']]);
  });

  it('refuses before the key function or the codec can', async () => {
    const refusing = asyncSchema(async () => ({ issues: [{ message: 'unknown' }] }));
    const stream = defineStream<any>('s', { schema: refusing, key: (order) => order.id });
    const sending = (await start()).streams.addMany(stream, [undefined, null]);
    await expect(sending).rejects.toThrow('schema: unknown');
  });

  it('that does not answer fails the send, which is then never stored', async () => {
    const { open, opened } = gate();
    const list = defineList('l', {
      schema: asyncSchema((value) => opened.then(() => ({ value }))),
    });
    const { lists } = await start({ options: { sendTimeout: 1_000 } });
    const sending = lists.push(list, 'late');
    await expect(sending).rejects.toThrow(SendError);
    await expect(sending).rejects.toThrow('its schema did not answer. It was not stored.');
    open();
    await lists.push(list, 'next');
    expect(await redis.client.lrange('l', 0, -1)).toEqual(['"next"']);
  });
});
