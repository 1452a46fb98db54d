import { describe, expect, it } from '@jest/globals';
import fc from 'fast-check';
import { jsonCodec, OnListItem } from 'nestjs-redis-mq';
import { handler, useApps } from '../support/app.js';
import { useRedis } from '../support/redis.js';
import { sources, type SourceUnderTest } from '../support/sources.js';

const redis = useRedis();
const start = useApps(redis);
const RUNS = { seed: 20_240_229, numRuns: 100 };

/** Any text, and often one that could be taken for JSON or for the library's own metadata. */
const text = fc.oneof(
  fc.string({ unit: 'binary' }),
  fc.json(),
  fc.bigInt().map((digits) => `\\",${digits}]`),
  fc.string().map((rest) => `mq1:meta {"headers":{"a":"b"}}\n${rest}`),
);
const bytes = fc.oneof(fc.uint8Array(), text).map((data) => Buffer.from(data as string));
/** Any number, and often one that `JSON.stringify` writes as a long run of digits. */
const number = fc.oneof(
  fc.double({ noNaN: true, noDefaultInfinity: true }),
  fc.bigInt(-(10n ** 21n), 10n ** 21n).map(Number),
  fc.constantFrom(1.7e18, -1.7e18, 2 ** 53, 2 ** 53 - 1),
);
const json = fc
  .anything({
    maxDepth: 3,
    key: text,
    values: [text, number, fc.maxSafeInteger(), fc.boolean(), fc.constant(null)],
  })
  .map((value) => JSON.parse(JSON.stringify(value)));
const headers = fc.option(fc.dictionary(fc.string(), text, { noNullPrototype: true }), {
  nil: undefined,
});

/** Starts a handler, and gives a function that runs a send and resolves to what then arrives. */
async function receiver(on: MethodDecorator, declared?: unknown) {
  let arrive: (message: object) => void;
  const provider = handler(on, (payload, ctx) => arrive({ payload, headers: ctx.headers }));
  Reflect.defineMetadata('design:paramtypes', [declared], provider.prototype, 'handle');
  const app = await start({ providers: [provider] });
  const arrivalOf = (send: () => Promise<unknown>) =>
    new Promise<object>((resolve, reject) => {
      arrive = resolve;
      send().catch(reject);
    });
  return { app, arrivalOf };
}

async function expectRoundTrips(
  source: SourceUnderTest,
  payloads: fc.Arbitrary<unknown>,
  { codec, declared }: { codec?: unknown; declared?: unknown },
) {
  const { app, arrivalOf } = await receiver(source.on({ codec }), declared);
  const property = fc.asyncProperty(payloads, headers, async (payload, headers) => {
    const arrival = await arrivalOf(() => source.send(app, payload, { codec, headers }));
    expect(arrival).toEqual({ payload, headers: headers ?? {} });
  });
  await fc.assert(property, RUNS);
}

const kinds = sources.filter(({ title }) =>
  /^a (stream group|list|delayed set|channel)$/.test(title),
);

describe.each(kinds)('through $title, with and without headers', (source) => {
  it.each([
    ['JSON with no codec', json, {}],
    ['a string to a string parameter', text, { declared: String }],
    ['bytes to a Buffer parameter', bytes, { declared: Buffer }],
    ["'json'", json, { codec: 'json' }],
    ["'text'", text, { codec: 'text' }],
    ["'buffer'", bytes, { codec: 'buffer' }],
  ])('%s comes back equal', (_, payloads, options) => expectRoundTrips(source, payloads, options));
});

it('a number is written as JSON that any reader takes for that number', () => {
  const property = fc.property(json, (value) => {
    expect(JSON.parse(jsonCodec.encode(value) as string)).toEqual(value);
  });
  fc.assert(property, RUNS);
});

it("'fields' comes back equal", () => {
  const name = text.filter((each) => !each.startsWith('mq1:'));
  const records = fc.dictionary(name, text, { minKeys: 1, noNullPrototype: true });
  return expectRoundTrips(kinds[0]!, records, { codec: 'fields' });
});

it("another program's integer keeps every digit, whatever stands beside it", async () => {
  const { arrivalOf } = await receiver(OnListItem('jobs'));
  const integers = fc.oneof(fc.bigInt(), fc.bigInt(2n ** 53n - 3n, 2n ** 53n + 3n));
  const property = fc.asyncProperty(integers, json, async (integer, other) => {
    const written = `[${jsonCodec.encode(other) as string}, {"id": ${integer}}]`;
    const id = Number.isSafeInteger(Number(integer)) ? Number(integer) : String(integer);
    expect(await arrivalOf(() => redis.client.lpush('jobs', written))).toEqual({
      payload: [other, { id }],
      headers: {},
    });
  });
  await fc.assert(property, RUNS);
});

it('an integer keeps every digit in JSON that nests deeper than the stack', () => {
  const depth = 50_000;
  let value = jsonCodec.decode(Buffer.from(`${'['.repeat(depth)}${2n ** 63n}${']'.repeat(depth)}`));
  while (Array.isArray(value)) value = value[0];
  expect(value).toBe('9223372036854775808');
});
