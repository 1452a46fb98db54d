import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { beforeEach, describe, expect, it } from '@jest/globals';
import { createClient } from '@libsql/client/sqlite3';
import { request, useSamples } from '../support/samples.js';
import { until } from '../support/until.js';

const samples = useSamples();
const { redis } = samples;
let databaseFile: string;

beforeEach(() => {
  databaseFile = join(samples.dir, `${randomUUID()}.db`);
});

const start = (name: string, env = {}) =>
  samples.start(name, { DATABASE_FILE: databaseFile, KEY_PREFIX: '', ...env });

async function openShop(stock: number) {
  const { url } = await start('flash-sale-api');
  expect((await request(`${url}/vouchers`, { voucherId: 7, stock })).status).toBe(201);
  return {
    url,
    buy: (userId: unknown, voucherId: unknown = 7) =>
      request(`${url}/orders`, { voucherId, userId }),
    order: (id: string) => request(`${url}/orders/${id}`),
  };
}

async function storedOrders() {
  const db = createClient({ url: `file:${databaseFile}`, intMode: 'string', timeout: 5_000 });
  const { rows } = await db.execute('SELECT * FROM orders ORDER BY id').finally(() => db.close());
  return rows.map((row) => ({ ...row }));
}

const addEntry = (orderId: string, userId: string) =>
  redis.cli('XADD', 'stream.orders', '*', 'voucherId', 7, 'userId', userId, 'orderId', orderId);

describe('flash-sale-api', () => {
  it('gives each of its four answers, and queues only the accepted order', async () => {
    const shop = await openShop(1);

    const accepted = await shop.buy(42);
    const { orderId } = accepted.body;
    expect(accepted).toEqual({ status: 202, body: { status: 'accepted', orderId } });
    expect(await shop.buy('42')).toEqual({
      status: 409,
      body: { status: 'already-ordered', orderId },
    });
    expect(await shop.buy(43)).toEqual({ status: 410, body: { status: 'sold-out' } });
    expect(await shop.buy(43, 8)).toEqual({ status: 404, body: { status: 'no-such-voucher' } });

    expect(await redis.client.xrange('stream.orders', '-', '+')).toEqual([
      [expect.any(String), ['voucherId', '7', 'userId', '42', 'orderId', orderId]],
    ]);
    const restock = await request(`${shop.url}/vouchers`, { voucherId: 7, stock: 5 });
    expect(restock.status).toBe(409);
    expect(await redis.client.get('voucher:7:stock')).toBe('0');
  });

  it('issues 64-bit ids that follow the clock, and still rise when it goes back', async () => {
    const shop = await openShop(3);

    const before = Date.now();
    const id = BigInt((await shop.buy('a')).body.orderId);
    expect(Number(id / 1_000_000n)).toBeGreaterThanOrEqual(before);
    expect(Number(id / 1_000_000n)).toBeLessThanOrEqual(Date.now());

    await redis.client.set('orders:last-id', '9000000000000000000');
    expect((await shop.buy('b')).body.orderId).toBe('9000000000000000001');
    expect((await shop.buy('c')).body.orderId).toBe('9000000000000000002');
  });

  it('refuses bad input, names the cause and sells nothing', async () => {
    const shop = await openShop(1);
    const refusal = (cause: string) => ({
      status: 400,
      body: { message: [expect.stringContaining(cause)] },
    });

    for (const userId of [undefined, null, '', 'a:b', 'x'.repeat(65), 1.5, 2 ** 60, ['a']]) {
      expect(await shop.buy(userId)).toMatchObject(refusal('userId'));
    }
    for (const stock of [undefined, -1, 1.5, 'many']) {
      const answer = await request(`${shop.url}/vouchers`, { voucherId: 8, stock });
      expect(answer).toMatchObject(refusal('stock'));
    }
    for (const id of ['abc', '-1', '9223372036854775808']) {
      expect(await shop.order(id)).toMatchObject(refusal('order id'));
    }
    const body = new URLSearchParams({ voucherId: '7', userId: 'a' });
    const form = await fetch(`${shop.url}/orders`, { method: 'POST', body });
    expect({ status: form.status, body: await form.json() }).toMatchObject(refusal('JSON'));

    expect(await redis.client.keys('*')).toEqual(['voucher:7:stock']);
    expect(await redis.client.get('voucher:7:stock')).toBe('1');
  });

  it('binds loopback by default, and names a bad setting', async () => {
    expect((await start('flash-sale-api', { HOST: '' })).url).toMatch(/^http:\/\/127\.0\.0\.1:/);
    await expect(start('flash-sale-api', { PORT: 'eighty' })).rejects.toThrow(/at PORT/);
  });
});

describe('flash-sale-worker', () => {
  it('takes an order from queued to stored', async () => {
    const shop = await openShop(1);
    const { orderId } = (await shop.buy('ada')).body;
    expect((await shop.order(orderId)).body).toEqual({ orderId, state: 'queued' });
    expect((await shop.order('1')).status).toBe(404);

    const worker = await start('flash-sale-worker');

    await until(async () => (await shop.order(orderId)).body.state === 'stored');
    expect(await storedOrders()).toEqual([
      { id: orderId, voucher_id: '7', user_id: 'ada', attempt: '1' },
    ]);
    expect(await worker.stop()).toBe('SIGTERM');
  });

  it('stores a repeated order once, to the last digit, and skips an invalid one', async () => {
    await addEntry('9007199254740993', 'ada');
    await addEntry('not-an-id', 'bob');
    const last = await addEntry('9007199254740993', 'ada');

    await start('flash-sale-worker');

    await until(async () => {
      const group = await redis.cli('XINFO', 'GROUPS', 'stream.orders');
      return group.includes('pending\n0\n') && group.includes(last);
    });
    expect(await storedOrders()).toMatchObject([{ id: '9007199254740993', user_id: 'ada' }]);
  });

  it("stores a killed worker's order on its second attempt", async () => {
    await addEntry('1', 'ada');
    const stuck = await start('flash-sale-worker', { PAYMENT_MS: '600000' });
    await until(async () => (await redis.client.xpending('stream.orders', 'fulfilment'))[0]);
    await stuck.kill();

    await start('flash-sale-worker');

    await until(async () => (await storedOrders()).length);
    expect(await storedOrders()).toMatchObject([{ id: '1', attempt: '2' }]);
  });
});
