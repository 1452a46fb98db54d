import { AsyncLocalStorage } from 'node:async_hooks';
import { gunzipSync, gzipSync } from 'node:zlib';
import { describe, expect, it } from '@jest/globals';
import { type Codec, defineList, InvalidPayloadError, OnListItem } from 'nestjs-redis-mq';
import { z } from 'zod';
import { handler, useApps } from '../support/app.js';
import { useRedis } from '../support/redis.js';
import { untilStats } from '../support/stats.js';
import { until } from '../support/until.js';

const redis = useRedis();
const start = useApps(redis);

describe('on the wire', () => {
  it.each([
    [{ id: 2n ** 63n, gone: undefined }, undefined, '{"id":"9223372036854775808"}'],
    [{ at: new Date(0), none: null }, undefined, '{"at":"1970-01-01T00:00:00.000Z","none":null}'],
    [{ '': undefined, none: null }, undefined, '{"none":null}'],
    [1.7e18, undefined, '1.7e+18'],
    [
      { n: [-(2 ** 53), 2 ** 53 - 1] },
      undefined,
      '{"n":[-9.007199254740992e+15,9007199254740991]}',
    ],
    ['007', undefined, '"007"'],
    ['007', 'json', '"007"'],
    ['"你好"', 'text', '"你好"'],
    [Buffer.from('raw'), undefined, 'raw'],
    [new TextEncoder().encode('a view').subarray(2), 'buffer', 'view'],
  ] as const)('%p with codec %s is %s', async (payload, codec, stored) => {
    await (await start()).lists.push('jobs', payload, { codec });
    expect(await redis.cli('RPOP', 'jobs')).toBe(stored);
  });

  it("'fields' is flat fields and nothing else", async () => {
    const order = { id: 2n ** 63n, n: 1.5, paid: false, at: new Date(0), gone: undefined };
    const id = await (await start()).streams.add('events', order, { codec: 'fields' });
    expect((await redis.cli('XRANGE', 'events', '-', '+')).replaceAll('\n', ' ')).toBe(
      `${id} id 9223372036854775808 n 1.5 paid false at 1970-01-01T00:00:00.000Z`,
    );
  });
});

describe('a send', () => {
  const cycle: any = {};
  cycle.self = cycle;

  it.each([
    ['undefined', undefined, undefined, 'undefined'],
    ['undefined in an array', [1, undefined], undefined, 'a value is undefined'],
    ['a cycle', cycle, undefined, 'circular'],
    ['NaN', { total: NaN }, undefined, '"total" is NaN'],
    ['Infinity', [Infinity], undefined, 'Infinity'],
    ['an invalid Date', { at: new Date(NaN) }, undefined, '"at" is an invalid Date'],
    ['a Map', { id: 1, lines: new Map([[1, 2]]) }, undefined, '"lines" is a Map'],
    ['NaN from toJSON', { total: { toJSON: () => ({ net: NaN }) } }, undefined, '"net" is NaN'],
    ['a hole in an array', { lines: Array(1) }, undefined, 'a value is undefined'],
    ['a Set', new Set([1]), undefined, 'a Set'],
    ['a Promise', { user: Promise.resolve(1) }, undefined, '"user" is a Promise'],
    ['an Error', { cause: new Error('x') }, undefined, '"cause" is an Error'],
    ['a function', () => 1, undefined, 'a function'],
    ['an iterator', { ids: new Map([[1, 2]]).keys() }, undefined, '"ids"'],
    ['URLSearchParams', { query: new URLSearchParams('a=1') }, undefined, '"query"'],
    ['a number as text', 7, 'text', 'needs a string'],
    ['half a surrogate pair as text', '😀'.slice(0, 1), 'text', 'surrogate'],
    ['a string as bytes', 'x', 'buffer', 'needs a Buffer'],
    ["a codec's number", 1, { encode: (n) => n, decode: String }, 'encode()'],
    [
      'a codec that rejects',
      1,
      { encode: () => Promise.reject(new Error('late')), decode: String },
      'encode() must be synchronous',
    ],
  ])('of %s is refused by every producer', async (_, payload, codec: any, cause) => {
    const app = await start();
    for (const send of [
      () => app.streams.add('jobs', payload, { codec }),
      () => app.lists.push('jobs', payload, { codec }),
      () => app.channels.publish('jobs', payload, { codec }),
      () => app.delayed.schedule('jobs', payload, { codec, delay: 0 }),
    ]) {
      await expect(send()).rejects.toThrow(InvalidPayloadError);
      await expect(send()).rejects.toThrow(cause);
    }
    expect(await redis.client.keys('jobs*')).toEqual([]);
  });

  it('treats a method alike, whatever the other properties hold', async () => {
    const { lists } = await start();
    const outcomes = await Promise.allSettled(
      ['text', null].map((note) => lists.push('jobs', { note, total: () => 1 })),
    );
    expect(outcomes[1]!.status).toBe(outcomes[0]!.status);
  });

  it("is refused by 'fields' unless it is a flat object for a stream", async () => {
    const app = await start();
    for (const payload of [{}, 'x', ['a'], { a: {} }, { a: null }, { a: NaN }, { 'mq1:json': 1 }]) {
      const sending = app.streams.add('jobs', payload, { codec: 'fields' });
      await expect(sending).rejects.toThrow(InvalidPayloadError);
    }
    const toList = app.lists.push('jobs', { a: 1 }, { codec: 'fields' as any });
    await expect(toList).rejects.toThrow('"codec" must be');
    expect(await redis.client.keys('jobs*')).toEqual([]);
  });

  it('of many stores none if one cannot be written or fails the schema', async () => {
    const { lists } = await start();
    await expect(lists.pushMany('jobs', [1, undefined])).rejects.toThrow(InvalidPayloadError);
    const jobs = defineList('jobs', { schema: z.object({ n: z.int() }) });
    await expect(lists.pushMany(jobs, [{ n: 1 }, { n: 1.5 }])).rejects.toThrow(/schema: n: /);
    expect(await redis.client.keys('jobs*')).toEqual([]);
  });
});

describe("a handler's codec", () => {
  it.each([
    ['text', '"quoted"', '"quoted"'],
    ['json', '13800000000', 13_800_000_000],
    ['buffer', '7', Buffer.from('7')],
  ] as const)('%s outranks the declared type', async (codec, written, expected) => {
    const seen: unknown[] = [];
    class Handlers {
      @OnListItem('jobs', { codec })
      handle(payload: string) {
        seen.push(payload);
      }
    }
    await start({ providers: [Handlers] });
    await redis.cli('LPUSH', 'jobs', written);
    await until(() => seen.length);
    expect(seen).toEqual([expected]);
  });

  it('json dead-letters text that is not JSON', async () => {
    const app = await start({
      providers: [handler(OnListItem('jobs', { codec: 'json' }), () => {})],
    });
    await redis.cli('LPUSH', 'jobs', "{'id': 1}");
    await untilStats(app, { list: 'jobs' }, { dead: 1 });
    expect(await app.admin.deadLetters({ list: 'jobs' })).toMatchObject([
      { payload: "{'id': 1}", error: 'The payload is not JSON', attempts: 1 },
    ]);
  });

  it.each([
    ['resolves', () => Promise.resolve(1)],
    ['rejects', () => Promise.reject(new Error('late'))],
  ])('whose decode() %s later is a dead letter that says so', async (_, decode) => {
    const on = OnListItem('jobs', { codec: { encode: String, decode } });
    const app = await start({ providers: [handler(on, () => {})] });
    await app.lists.push('jobs', 1);
    await untilStats(app, { list: 'jobs' }, { dead: 1 });
    expect(await app.admin.deadLetters({ list: 'jobs' })).toMatchObject([
      { error: expect.stringContaining('decode() must be synchronous'), attempts: 1 },
    ]);
  });

  it('decodes each message in a clean async context', async () => {
    const storage = new AsyncLocalStorage<string>();
    const found: unknown[] = [];
    const decode = () => (found.push(storage.getStore()), storage.enterWith('codec'));
    const on = OnListItem('jobs', { codec: { encode: String, decode } });
    const app = await storage.run('start', () => start({ providers: [handler(on, () => {})] }));
    await app.lists.pushMany('jobs', [1, 2, 3]);
    await until(() => found.length === 3);
    expect(found).toEqual([undefined, undefined, undefined]);
  });

  it('of your own serves both sides of a contract, and dead-letters what it refuses', async () => {
    const gzip: Codec<string> = { encode: gzipSync, decode: (data) => gunzipSync(data).toString() };
    const pages = defineList<string>('pages', { codec: gzip });
    const app = await start();
    await app.lists.push(pages, '你好');
    expect(gunzipSync((await redis.client.lindexBuffer('pages', 0))!).toString()).toBe('你好');
    await redis.cli('LPUSH', 'pages', 'not gzip');

    const seen: string[] = [];
    await start({ providers: [handler(OnListItem(pages) as any, (page) => seen.push(page))] });
    await untilStats(app, { list: pages }, { dead: 1 });
    expect(seen).toEqual(['你好']);
    expect(await app.admin.deadLetters({ list: pages })).toMatchObject([
      { raw: Buffer.from('not gzip'), error: expect.stringContaining('incorrect header check') },
    ]);
  });
});
