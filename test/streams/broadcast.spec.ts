import { describe, expect, it } from '@jest/globals';
import { type ObserveStreamOptions, StreamReader } from 'nestjs-redis-mq';
import { firstValueFrom, take, toArray } from 'rxjs';
import { gate, range, type TestApp, useApps } from '../support/app.js';
import { lastingKeys } from '../support/keys.js';
import { useRedis } from '../support/redis.js';
import { addForeign, onOrders } from '../support/streams.js';
import { until } from '../support/until.js';

const redis = useRedis();
const start = useApps(redis);

const observe = (app: TestApp, options?: ObserveStreamOptions) =>
  app.module.get(StreamReader).observe<any>('orders', options);
const blockedClients = async () =>
  Number(/blocked_clients:(\d+)/.exec(await redis.client.info('clients'))![1]);

const readers = {
  'a broadcast handler': (seen: unknown[], from?: ObserveStreamOptions['from']) =>
    start({ providers: [onOrders((payload) => seen.push(payload), { broadcast: true, from })] }),
  'StreamReader.observe': async (seen: unknown[], from?: ObserveStreamOptions['from']) => {
    const app = await start();
    const ready = gate();
    observe(app, { from, onReady: ready.open }).subscribe(({ payload }) => seen.push(payload));
    await ready.opened;
    return app;
  },
};

describe.each(Object.entries(readers))('%s', (_, read) => {
  it.each([
    [undefined, ['3000-0']],
    ['beginning', ['1000-0', '2000-0', '2000-1', '3000-0']],
    ['2000-0', ['2000-1', '3000-0']],
    [new Date(2_000), ['2000-0', '2000-1', '3000-0']],
  ])('reads from %j and goes on live', async (from, expected) => {
    await addForeign(redis, ['1000-0', '2000-0', '2000-1']);
    const seen: any[] = [];
    await read(seen, from);
    await redis.cli('XADD', 'orders', '3000-0', 'id', '3000-0');
    await until(() => seen.at(-1)?.id === '3000-0');
    expect(seen.map(({ id }) => id)).toEqual(expected);
  });

  it('gives every instance every entry, and keeps nothing in Redis', async () => {
    const seen: unknown[][] = [[], []];
    await Promise.all(seen.map((own) => read(own)));
    const ids = range(300).map((n) => `${n + 1}-0`);
    await addForeign(redis, ids);
    await until(() => seen.every((own) => own.length >= ids.length));
    expect(seen).toEqual(seen.map(() => ids.map((id) => ({ id }))));
    expect(await lastingKeys(redis.client)).toEqual(['orders']);
    expect(await redis.client.xinfo('GROUPS', 'orders')).toEqual([]);
  });

  it('misses nothing that is added while its connections are cut', async () => {
    const seen: any[] = [];
    await read(seen);
    for (const n of range(3)) {
      await until(async () => (await blockedClients()) === 1);
      await redis.client
        .multi()
        .client('KILL', 'TYPE', 'normal')
        .xadd('orders', '*', 'n', n)
        .exec();
      await until(() => seen.length > n);
    }
    expect(seen).toEqual([{ n: '0' }, { n: '1' }, { n: '2' }]);
  });

  it('goes on when the stream is deleted and begun again', async () => {
    const seen: unknown[] = [];
    const app = await read(seen);
    await app.streams.add('orders', 'before');
    await until(() => seen.length === 1);
    await redis.cli('DEL', 'orders');
    await app.streams.add('orders', 'after');
    await until(() => seen.length === 2);
    expect(seen).toEqual(['before', 'after']);
  });
});

describe('a broadcast handler', () => {
  it('misses nothing that is added while it is busy', async () => {
    const { open, opened } = gate();
    const seen: number[] = [];
    const handle = (n) => (seen.push(n), opened);
    const app = await start({ providers: [onOrders(handle, { broadcast: true })] });
    await app.streams.add('orders', -1);
    await until(() => seen.length === 1);
    await app.streams.addMany('orders', range(2_500));
    open();
    await until(() => seen.length > 2_500);
    expect(seen).toEqual([-1, ...range(2_500)]);
  });

  it('reports entries that were trimmed before it could read them', async () => {
    const { open, opened } = gate();
    const seen: number[] = [];
    const handle = (n) => (seen.push(n), opened);
    const app = await start({ providers: [onOrders(handle, { broadcast: true })] });
    await app.streams.add('orders', -1);
    await until(() => seen.length === 1);
    await app.streams.addMany('orders', range(10), { retention: { maxLength: 2 } });
    open();
    await until(() => seen.length === 3);
    expect(seen).toEqual([-1, 8, 9]);
    await until(() => app.logs.some((line) => /"orders".*trimmed/.test(line)), { timeout: 3_000 });
  });
});

describe('StreamReader.observe', () => {
  it('emits the id, source, payload and headers, to each subscription', async () => {
    const app = await start();
    const id = await app.streams.add('orders', { n: 1 }, { headers: { a: 'b' } });
    const replay = observe(app, { from: 'beginning' });
    const message = { id, source: 'orders', payload: { n: 1 }, headers: { a: 'b' } };
    expect([await firstValueFrom(replay), await firstValueFrom(replay)]).toEqual([
      message,
      message,
    ]);
  });

  it('resumes after the last id seen', async () => {
    const app = await start();
    await app.streams.addMany('orders', range(6));
    const page = (from: string) => firstValueFrom(observe(app, { from }).pipe(take(3), toArray()));
    const next = await page((await page('beginning')).at(-1)!.id);
    expect(next.map(({ payload }) => payload)).toEqual([3, 4, 5]);
  });

  it('closes its connection when it is unsubscribed from', async () => {
    const subscription = observe(await start()).subscribe();
    await until(async () => (await blockedClients()) === 1);
    subscription.unsubscribe();
    await until(async () => (await blockedClients()) === 0, { timeout: 3_000 });
  });

  it('completes at shutdown', async () => {
    const app = await start();
    const all = firstValueFrom(observe(app).pipe(toArray()));
    await app.close();
    expect(await all).toEqual([]);
  });

  it('errors on a bad option or a key of the wrong type', async () => {
    const app = await start();
    await expect(firstValueFrom(observe(app, { from: 'start' }))).rejects.toThrow('"from" must be');
    await redis.client.set('orders', 'x');
    await expect(firstValueFrom(observe(app))).rejects.toThrow('"orders" holds a string');
  });
});
