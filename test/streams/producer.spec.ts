import { describe, expect, it } from '@jest/globals';
import { ConfigurationError, InvalidPayloadError, SendError } from 'nestjs-redis-mq';
import { range, useApps } from '../support/app.js';
import { useRedis } from '../support/redis.js';
import { addForeign, entryIds } from '../support/streams.js';

const redis = useRedis();
const start = useApps(redis);

const stored = async () =>
  (await redis.client.xrange('orders', '-', '+')).map(([, fields]) => JSON.parse(fields.at(-1)!));

describe('add', () => {
  it('gives the id of an entry that redis-cli can read', async () => {
    const { streams } = await start();
    const id = await streams.add('orders', { n: 1 });
    expect(await redis.cli('XRANGE', 'orders', '-', '+')).toBe(`${id}\nmq1:json\n{"n":1}`);
  });

  it('stores headers as strings and leaves out the unset ones', async () => {
    const { streams, admin } = await start();
    await streams.add('orders', 1, { headers: { a: 'x', b: 2, c: false, d: undefined } });
    expect((await admin.range('orders'))[0]!.headers).toEqual({ a: 'x', b: '2', c: 'false' });
  });

  it('takes explicit ids, up to 64 bits', async () => {
    const { streams } = await start();
    const ids = ['5-1', '5-*', '6', '18446744073709551615-18446744073709551614'];
    const given = await Promise.all(ids.map((id) => streams.add('orders', 1, { id })));
    expect(given).toEqual(['5-1', '5-2', '6-0', ids[3]]);
  });

  it('with noMkStream, writes only to a stream that exists', async () => {
    const { streams } = await start();
    expect(await streams.add('orders', 1, { noMkStream: true })).toBeNull();
    expect(await redis.client.exists('orders')).toBe(0);
    await addForeign(redis, ['1-0']);
    expect(await streams.add('orders', 1, { noMkStream: true })).toMatch(/^\d+-\d+$/);
  });

  it('trims exactly by maxLen and minId', async () => {
    const { streams } = await start();
    await addForeign(redis, ['1-0', '2-0', '3-0', '4-0']);
    await streams.add('orders', 1, { id: '5-0', maxLen: 4 });
    expect(await entryIds(redis)).toEqual(['2-0', '3-0', '4-0', '5-0']);
    await streams.add('orders', 1, { id: '6-0', minId: '5' });
    expect(await entryIds(redis)).toEqual(['5-0', '6-0']);
  });

  it.each([{ maxLen: 150 }, { minId: '252' }])(
    'keeps a little more with ~ and %j',
    async (trim) => {
      const { streams } = await start();
      await addForeign(
        redis,
        range(400).map((n) => `${n + 1}-0`),
      );
      await streams.add('orders', 1, { ...trim, approximate: true });
      // Redis drops whole nodes of 100 entries.
      expect(await redis.client.xlen('orders')).toBe(201);
    },
  );

  it.each([
    [{ maxLen: 1, minId: '1-0' }, 'give "maxLen" or "minId", not both'],
    [{ approximate: true }, '"approximate" needs "maxLen" or "minId"'],
    [{ maxLen: -1 }, '"maxLen" must be a whole number from 0 up'],
    [{ maxlen: 5 }, '"maxlen" is not an option here'],
    [{ id: 'order-7' }, '"id" must be an entry id'],
    [{ headers: { user: { id: 1 } } }, '"headers" must be a plain object'],
    [{ headers: new Map() }, '"headers" must be a plain object'],
    [{ retention: 5 }, '"retention" must be false, or { maxAge, maxLength, maxBytes }'],
  ])('rejects %j and stores nothing', async (options, message) => {
    const { streams } = await start();
    const send = streams.add('orders', 1, options as never);
    await expect(send).rejects.toThrow(ConfigurationError);
    await expect(send).rejects.toThrow(`Adding to "orders": ${message}`);
    expect(await redis.client.dbsize()).toBe(0);
  });

  it.each(['', undefined])('rejects the stream name %j', async (name) => {
    const { streams } = await start();
    await expect(streams.add(name as never, 1)).rejects.toThrow('Expected the name or contract');
  });

  it('names a key of the wrong type, and leaves it alone', async () => {
    const { streams } = await start();
    await redis.client.lpush('orders', 'x');
    await expect(streams.add('orders', 1)).rejects.toThrow(
      'The key "orders" holds a list, not a stream. Use another name, or delete the key.',
    );
    expect(await redis.client.lrange('orders', 0, -1)).toEqual(['x']);
  });

  it('rejects once the app has shut down', async () => {
    const app = await start();
    await app.close();
    await expect(app.streams.add('orders', 1)).rejects.toMatchObject({ mayHaveBeenStored: false });
  });
});

describe('sends of one tick', () => {
  it('are stored in call order, whatever their options, and each gets its own id', async () => {
    const { streams } = await start();
    const options = [undefined, { headers: { a: 'b' } }, { maxLen: 1e6 }, undefined];
    const ids = await Promise.all(
      range(2_500).map((n) => streams.add('orders', n, options[n % 4])),
    );
    expect(await stored()).toEqual(range(2_500));
    expect(await entryIds(redis)).toEqual(ids);
  });

  it('share one script call', async () => {
    const { streams } = await start();
    await streams.add('orders', 'loads the script');
    await redis.client.config('RESETSTAT');
    await Promise.all(range(500).map((n) => streams.add('orders', n)));
    expect(await redis.client.info('commandstats')).toMatch(/cmdstat_evalsha:calls=1,/);
  });

  it('fail one by one', async () => {
    const { streams } = await start();
    const results = await Promise.allSettled([
      streams.add('orders', 'first', { id: '5-0' }),
      streams.add('orders', 'too early', { id: '4-0' }),
      streams.add('orders', undefined),
      streams.add('orders', 'last'),
    ]);
    expect(results).toMatchObject([
      { value: '5-0' },
      { reason: { mayHaveBeenStored: false, message: expect.stringMatching(/"orders".*smaller/) } },
      { reason: expect.any(InvalidPayloadError) },
      { status: 'fulfilled' },
    ]);
    expect(results[1]).toMatchObject({ reason: expect.any(SendError) });
    expect(await stored()).toEqual(['first', 'last']);
  });

  it('store a payload as it was at the call', async () => {
    const { streams } = await start();
    const [order, bytes] = [{ n: 1 }, Buffer.from('1')];
    const sends = [streams.add('orders', order), streams.add('orders', bytes)];
    order.n = 2;
    bytes.write('2');
    await Promise.all(sends);
    expect(await stored()).toEqual([{ n: 1 }, 1]);
  });
});

describe('addMany', () => {
  it('stores a long array in order and gives its ids', async () => {
    const { streams } = await start();
    const ids = await streams.addMany('orders', range(5_500));
    expect(await stored()).toEqual(range(5_500));
    expect(await entryIds(redis)).toEqual(ids);
  });

  it('takes any iterable, and applies its options to every entry', async () => {
    const { streams, admin } = await start();
    expect(await streams.addMany('orders', [])).toEqual([]);
    await streams.addMany('orders', new Set([1, 2, 3]), { headers: { a: 'b' }, maxLen: 2 });
    expect(await admin.range('orders')).toMatchObject([
      { payload: 2, headers: { a: 'b' } },
      { payload: 3, headers: { a: 'b' } },
    ]);
  });

  it('stores nothing if a payload or an option is refused', async () => {
    const { streams } = await start();
    await expect(streams.addMany('orders', [1, undefined])).rejects.toThrow(InvalidPayloadError);
    await expect(streams.addMany('orders', 'abc')).rejects.toThrow('takes an array');
    await expect(streams.addMany('orders', [1], { id: '1-0' } as never)).rejects.toThrow('"id"');
    expect(await redis.client.dbsize()).toBe(0);
  });
});
