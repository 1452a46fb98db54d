import { describe, expect, it } from '@jest/globals';
import { EventPattern } from '@nestjs/microservices';
import fc from 'fast-check';
import { type Codec, OnStreamMessage } from 'nestjs-redis-mq';
import { open } from '../../libs/redis-mq/src/message/wire.js';
import { handler, useApps } from '../support/app.js';
import { useRedis } from '../support/redis.js';
import { untilStats } from '../support/stats.js';
import { controller, useTransport } from '../support/transport.js';
import { until } from '../support/until.js';

const redis = useRedis();
const start = useApps(redis);
const { serve } = useTransport(redis);

type Entry = (string | Buffer)[];
const target = { stream: 'events', group: 'workers' };
const BINARY = Buffer.from([0xac, 0xed, 0x00, 0xff]);
const META = ['mq1:meta', '{"headers":{"a":"b"}}'];
const add = (entry: Entry) => redis.client.xadd('events', '*', ...entry);

async function collect(options: object = {}, declared?: unknown) {
  const seen: unknown[] = [];
  const on = OnStreamMessage('events', { group: 'workers', ...options });
  const provider = handler(on, (payload, { headers }) => seen.push({ payload, headers }));
  Reflect.defineMetadata('design:paramtypes', [declared], provider.prototype, 'handle');
  return { seen, app: await start({ providers: [provider] }) };
}

it.each<[string, Entry, unknown, object]>([
  ['metadata last', ['mq1:json', '{"n":1}', ...META], { n: 1 }, { a: 'b' }],
  ['a field after JSON', ['mq1:json', '1', 'traceparent', 't'], 1, { traceparent: 't' }],
  ['a field before text', ['c', 'd', 'mq1:text', '1'], '1', { c: 'd' }],
  ['bytes among others', ['c', 'd', 'mq1:bytes', BINARY, ...META], BINARY, { a: 'b', c: 'd' }],
  ['a field named like a header', [...META, 'mq1:json', '1', 'a', 'x'], 1, { a: 'b' }],
  ['a binary field beside JSON', ['mq1:json', '1', 'sig', BINARY, 'c', 'd'], 1, { c: 'd' }],
  ['metadata among plain fields', ['x', '1', ...META, 'y', '2'], { x: '1', y: '2' }, { a: 'b' }],
  ['a binary plain field', ['x', '1', 'sig', BINARY], { x: '1', sig: BINARY }, {}],
  ['empty metadata', ['mq1:meta', '{"headers":[],"expiresAt":null}', 'mq1:json', '1'], 1, {}],
  ['no end', ['mq1:meta', '{"expiresAt":9223372036854775807}', 'mq1:json', '1'], 1, {}],
])('an entry with %s reaches the handler and the admin', async (_, entry, payload, headers) => {
  const { app, seen } = await collect();
  await add(entry);
  await until(() => seen.length);
  expect(seen).toEqual([{ payload, headers }]);
  expect(await app.admin.range('events')).toMatchObject([{ payload, headers }]);
});

it('applies metadata that comes last', async () => {
  const { app, seen } = await collect();
  await add(['mq1:json', '1', 'mq1:meta', '{"expiresAt":1}']);
  await until(() => app.events.some((event) => 'reason' in event && event.reason === 'expired'));
  expect(seen).toEqual([]);
});

it.each<[Entry, string]>([
  [['mq1:json', '1', 'mq1:text', '2'], 'more than one payload field'],
  [['mq1:json', '1', 'mq1:json', '2'], 'more than one payload field'],
  [[...META, 'mq1:json', '1', ...META], 'more than one mq1:meta'],
  [META, 'no payload'],
  [['mq1:meta', '{', 'mq1:json', '1'], 'not a JSON object'],
  [['x', '1', 'mq1:meta', '[]'], 'not a JSON object'],
  [['mq1:meta', '{"headers":"a=b"}', 'x', '1'], '"headers"'],
  [['mq1:meta', '{"expiresAt":"2001-01-01"}', 'mq1:json', '1'], '"expiresAt"'],
  [[BINARY, '1', 'x', '2'], 'name of a field'],
])('%j is dead-lettered intact, and holds up no ordered group', async (entry, cause) => {
  const { app, seen } = await collect({ ordered: true, key: () => 'k' });
  await add(entry);
  await add(['mq1:json', '"next"']);
  await untilStats(app, target, { dead: 1 });
  expect(seen).toEqual([{ payload: 'next', headers: {} }]);
  const raw = entry.map((part) => Buffer.from(part));
  expect(await app.admin.deadLetters(target)).toMatchObject([
    { raw, attempts: 1, error: expect.stringContaining(cause) },
  ]);
});

it('opens any entry without throwing', () => {
  const deep = `{"key":${'['.repeat(50_000)}${']'.repeat(50_000)}}`;
  const name = fc.constantFrom('mq1:meta', 'mq1:json', 'mq1:text', 'mq1:', 'x', '', BINARY);
  const value = fc.oneof(fc.json(), fc.constantFrom(deep, '{"headers":null}', '', BINARY));
  const property = fc.property(fc.array(fc.tuple(name, value), { maxLength: 4 }), (fields) => {
    open(fields.flat().map((part) => Buffer.from(part)));
  });
  fc.assert(property, { seed: 20_240_229, numRuns: 200 });
});

describe('mq1:json that is not JSON', () => {
  const BROKEN = ['mq1:json', '{"x":NaN}'];

  it.each([
    ['any type', {}, Object],
    ['a string', {}, String],
    ['a codec that falls back to text', { codec: { encode: String, decode: String } }, Object],
  ])('is a dead letter for %s', async (_, options, declared) => {
    const { app } = await collect(options, declared);
    await add(BROKEN);
    await untilStats(app, target, { dead: 1 });
    expect(await app.admin.deadLetters(target)).toMatchObject([
      { raw: Buffer.from('{"x":NaN}'), error: 'The payload is not JSON', attempts: 1 },
    ]);
  });

  it('reaches a codec that can parse it', async () => {
    const decode = (data: Buffer) => JSON.parse(data.toString().replace('NaN', 'null'));
    const { seen } = await collect({ codec: { encode: String, decode } });
    await add(BROKEN);
    await until(() => seen.length);
    expect(seen).toMatchObject([{ payload: { x: null } }]);
  });
});

it("a Buffer sent with 'fields' arrives as one", async () => {
  const { app, seen } = await collect({ codec: 'fields' });
  await app.streams.add('events', { name: 'a', image: BINARY }, { codec: 'fields' });
  await until(() => seen.length);
  expect(seen).toEqual([{ payload: { name: 'a', image: BINARY }, headers: {} }]);
});

it('decodeFields gets every field of a plain entry in order, and decode the rest', async () => {
  const codec: Codec = { encode: String, decode: () => 'one', decodeFields: (fields) => fields };
  const { seen } = await collect({ codec });
  await add(['a', '1', ...META, 'a', BINARY]);
  await add(['mq1:text', 'x']);
  await until(() => seen.length === 2);
  const fields = [
    ['a', Buffer.from('1')],
    ['a', BINARY],
  ];
  expect(seen).toEqual([
    { payload: fields, headers: { a: 'b' } },
    { payload: 'one', headers: {} },
  ]);
});

it('the transport reads any field order, and dead-letters what is not JSON', async () => {
  const seen: unknown[] = [];
  const events = controller(EventPattern('events'), (data, context) =>
    seen.push([data, context.getMessage().headers]),
  );
  await serve([events], { group: 'workers' });
  const app = await start();
  await add(['mq1:json', '{"data":{"x":NaN}}']);
  await add(['mq1:json', Buffer.from('{"data":"é"}', 'latin1')]);
  await add(['traceparent', 't', 'mq1:json', '{"data":1.7e18}']);
  await untilStats(app, target, { dead: 2 });
  expect(seen).toEqual([[1.7e18, { traceparent: 't' }]]);
});
