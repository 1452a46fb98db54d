import { expect, it } from '@jest/globals';
import { defineStream, StreamReader } from 'nestjs-redis-mq';
import { firstValueFrom } from 'rxjs';
import { range, useApps } from '../support/app.js';
import { useRedis } from '../support/redis.js';

const redis = useRedis();
const start = useApps(redis);
const orders = defineStream('orders', { partitions: 2 });

it('stores, in order, sends to one key by a contract and by name', async () => {
  const { streams, admin } = await start();
  const ids = await Promise.all([
    streams.add(orders, 'by contract'),
    streams.add('orders:0', 'by name'),
    streams.add('orders:1', 'by name'),
  ]);
  expect(await admin.range(orders)).toHaveLength(3);
  const own = await admin.range(`orders:${ids[0][0]}`);
  expect(own.map(({ payload }) => payload)).toEqual(['by contract', 'by name']);
});

it('refuses only the sends of one tick that have another count or type', async () => {
  const { streams, lists } = await start();
  await streams.add(orders, 'first');
  const results = await Promise.allSettled([
    ...range(3).map(() => streams.add(defineStream('orders', { partitions: 3 }), 'wrong')),
    ...range(2).map(() => streams.add(orders, 'right')),
    streams.add('mixed', 1),
    lists.push('mixed', 1),
  ]);
  expect(results.map(({ status }) => status === 'fulfilled')).toEqual([
    false,
    false,
    false,
    true,
    true,
    true,
    false,
  ]);
  expect((await redis.client.xlen('orders:0')) + (await redis.client.xlen('orders:1'))).toBe(3);
});

it.each([false, true])(
  'pages by the ids that it gives, with newestFirst %s',
  async (newestFirst) => {
    const { streams, admin } = await start();
    await admin.createGroup({ stream: orders, group: 'g' });
    for (const id of ['1-1', '1-2'])
      for (const n of [0, 1]) await streams.add(`orders:${n}`, n, { id });
    const seen: string[] = [];
    for (
      let bound = {}, page;
      (page = await admin.range(orders, { limit: 1, newestFirst, ...bound }))[0];
    ) {
      seen.push(page[0].id);
      bound = { [newestFirst ? 'end' : 'start']: `(${page[0].id}` };
    }
    expect(newestFirst ? seen.reverse() : seen).toEqual(['0/1-1', '1/1-1', '0/1-2', '1/1-2']);
    expect(await admin.range(orders, { start: '1/1-1', end: '1/1-1' })).toMatchObject([
      { id: '1/1-1' },
    ]);
  },
);

it('refuses to resume all partitions from a place in one', async () => {
  const { module, streams } = await start();
  const from = await streams.add(orders, 1);
  const replay = module.get(StreamReader).observe(orders, { from });
  await expect(firstValueFrom(replay)).rejects.toThrow('a place in one partition');
});
