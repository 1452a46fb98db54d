import { describe, expect, it } from '@jest/globals';
import { UnrecoverableError } from 'nestjs-redis-mq';
import { range, useApps } from '../support/app.js';
import { useRedis } from '../support/redis.js';
import { untilStats } from '../support/stats.js';
import { addForeign, billing, entryIds, onOrders, readAs } from '../support/streams.js';
import { until } from '../support/until.js';

const redis = useRedis();
const start = useApps(redis);

const HISTORY = 'orders:mq{orders}:history';
const hoursAgo = (...ages: number[]) => ages.map((age) => `${Date.now() - age * 3_600_000}-0`);
const length = () => redis.client.xlen('orders');
const acknowledgeAll = () => redis.client.xgroup('CREATE', 'orders', 'billing', '$');

/** A group handler applies the retention before its app has finished starting. */
const runHandler = async (handlerOptions = {}, options = {}) =>
  (await start({ options, providers: [onOrders(() => {}, handlerOptions)] })).close();

/** Leaves `orders` as it would be had this library begun it at the first of these ids. */
async function beginLongAgo(ids: string[]) {
  const { streams } = await start();
  const first = await streams.add('orders', 1);
  expect(await redis.client.hget(HISTORY, 'first')).toBe(first);
  await redis.client.del('orders');
  await addForeign(redis, ids);
  await redis.client.hset(HISTORY, 'first', ids[0]!);
}

describe('by default', () => {
  it('a stream that the library began keeps 24 hours of acknowledged history', async () => {
    const ids = hoursAgo(48, 24.1, 23.9, 1);
    await beginLongAgo(ids);
    await acknowledgeAll();
    await runHandler();
    expect(await entryIds(redis)).toEqual(ids.slice(2));
  });

  it('old entries stay until the slowest group has them', async () => {
    const ids = hoursAgo(50, 49, 48);
    await beginLongAgo(ids);
    await acknowledgeAll();
    await redis.client.xgroup('CREATE', 'orders', 'audit', ids[0]!);
    await runHandler();
    expect(await entryIds(redis)).toEqual(ids.slice(1));
  });

  it('a stream begun by a send after its group was made counts as the library’s', async () => {
    const { admin, streams } = await start();
    await admin.createGroup(billing);
    const first = await streams.add('orders', 1);
    expect(await redis.client.hget(HISTORY, 'first')).toBe(first);
  });

  it('a stream with no group is left alone', async () => {
    await beginLongAgo(hoursAgo(50, 49));
    const app = await start({ providers: [onOrders(() => {}, { broadcast: true })] });
    await app.streams.add('orders', 1);
    expect(await length()).toBe(3);
  });

  it('a stream that another program began is left alone', async () => {
    await addForeign(redis, hoursAgo(50, 49));
    await (await start()).streams.add('orders', 1);
    await acknowledgeAll();
    await runHandler();
    expect(await length()).toBe(3);
  });

  it('a stream whose ids are not times is left alone', async () => {
    const { streams } = await start();
    for (const id of ['1-0', '2-0']) await streams.add('orders', 1, { id });
    await acknowledgeAll();
    await runHandler();
    expect(await length()).toBe(2);
  });

  it.each([0, 1])(
    'a stream deleted and begun again by another program, which removed %i, is left alone',
    async (removed) => {
      await (await start()).streams.add('orders', 1);
      await redis.client.del('orders');
      await addForeign(redis, hoursAgo(50, 49, 48));
      await redis.client.xtrim('orders', 'MAXLEN', 3 - removed);
      await acknowledgeAll();
      await runHandler();
      expect(await length()).toBe(3 - removed);
    },
  );
});

describe.each([{ maxLength: 0 }, { maxAge: 0 }])('a retention of %j', (retention) => {
  const ids = ['1-0', '2-0', '3-0', '4-0'];

  it('keeps what is unread or pending', async () => {
    const { streams } = await start();
    await addForeign(redis, ids);
    await redis.client.xgroup('CREATE', 'orders', 'billing', '0');
    await streams.add('orders', 1, { id: '5-0', retention });
    expect(await length()).toBe(5);

    await readAs(redis, 'other', 4);
    await redis.client.xack('orders', 'billing', '1-0', '3-0');
    await streams.add('orders', 1, { id: '6-0', retention });
    expect(await entryIds(redis)).toEqual(['2-0', '3-0', '4-0', '5-0', '6-0']);
  });

  it('keeps what waits for a retry, and a dead letter outlives its entry', async () => {
    await addForeign(redis, ids);
    const handle = ({ id }) => {
      if (id === '1-0') throw new UnrecoverableError('never');
      if (id === '3-0') throw new Error('later');
    };
    const app = await start({ providers: [onOrders(handle, { backoff: 60_000 })] });
    await untilStats(app, billing, { retrying: 1, dead: 1 });
    await app.streams.add('orders', 1, { id: '5-0', retention });
    expect(await entryIds(redis)).toEqual(['3-0', '4-0', '5-0']);
    expect(await app.admin.deadLetters(billing)).toMatchObject([{ payload: { id: '1-0' } }]);
  });
});

describe('a retention that is set', () => {
  it('trims a stream with no group, exactly', async () => {
    const { streams } = await start();
    const ids = await streams.addMany('orders', range(1_234), { retention: { maxLength: 150 } });
    expect(await entryIds(redis)).toEqual(ids.slice(-150));
  });

  it('applies the stricter of maxAge and maxLength', async () => {
    const ids = hoursAgo(5, 4, 2, 1);
    await addForeign(redis, ids);
    await acknowledgeAll();
    await runHandler({ retention: { maxAge: 3 * 3_600_000, maxLength: 3 } });
    expect(await entryIds(redis)).toEqual(ids.slice(2));
    await runHandler({ retention: { maxAge: 3 * 3_600_000, maxLength: 1 } });
    expect(await entryIds(redis)).toEqual(ids.slice(3));
  });

  it('trims as a running handler acknowledges', async () => {
    const app = await start({ providers: [onOrders(() => {}, { retention: { maxLength: 5 } })] });
    await app.streams.addMany('orders', range(300));
    await until(async () => (await length()) === 5);
  });

  it('works on a broadcast handler', async () => {
    await addForeign(redis, ['1-0', '2-0']);
    const options = { broadcast: true, retention: { maxLength: 1 } };
    await start({ providers: [onOrders(() => {}, options)] });
    await until(async () => (await length()) === 1);
  });

  it('on the module covers every stream, and yields to a send’s', async () => {
    const { streams } = await start({ options: { retention: { maxLength: 2 } } });
    await streams.addMany('other', range(9));
    await streams.addMany('orders', range(9), { retention: { maxLength: 5 } });
    await streams.add('orders', 'names none');
    expect([await redis.client.xlen('other'), await length()]).toEqual([2, 5]);
  });

  it.each([
    ['handler', { retention: false }, { retention: { maxLength: 0 } }],
    ['module', {}, { retention: false }],
  ])('to false on the %s keeps everything', async (_, handlerOptions, options) => {
    await beginLongAgo(hoursAgo(50, 49));
    await acknowledgeAll();
    await runHandler(handlerOptions, options);
    expect(await length()).toBe(2);
  });

  it('on the module ends when the option is removed', async () => {
    await addForeign(redis, ['1-0', '2-0', '3-0']);
    await acknowledgeAll();
    await runHandler({}, { retention: { maxLength: 3 } });
    await addForeign(redis, ['4-0']);
    await runHandler();
    expect(await length()).toBe(4);
  });

  it('does not pass to the stream that another program begins under the same name', async () => {
    await (await start()).streams.add('orders', 1, { retention: { maxLength: 1 } });
    await redis.client.del('orders');
    await addForeign(redis, ['1-0', '2-0', '3-0']);
    await acknowledgeAll();
    await runHandler();
    expect(await length()).toBe(3);
  });

  it.each([{ maxLength: 10 }, { maxAge: 0 }])('%j clears a long history', async (retention) => {
    const fill = "for n = 1, 120000 do redis.call('XADD', KEYS[1], n, 'n', n) end";
    await redis.client.eval(fill, 1, 'orders');
    await acknowledgeAll();
    await redis.client.xgroup('CREATE', 'orders', 'audit', '119990-0');
    await runHandler({ retention });
    expect(await entryIds(redis)).toEqual(range(10).map((n) => `${119_991 + n}-0`));
  });
});
