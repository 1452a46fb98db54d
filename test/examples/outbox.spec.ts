import { randomUUID } from 'node:crypto';
import { afterAll, beforeEach, expect, it } from '@jest/globals';
import { createClient } from '@libsql/client/sqlite3';
import { Injectable } from '@nestjs/common';
import { OnSchedule, StreamProducer } from 'nestjs-redis-mq';
import { useApps } from '../support/app.js';
import { useRedis } from '../support/redis.js';
import { until } from '../support/until.js';

const redis = useRedis();
const start = useApps(redis);
const db = createClient({ url: ':memory:' });

@Injectable()
class Orders {
  constructor(private readonly streams: StreamProducer) {}

  async place(item: string) {
    // One transaction
    await db.batch([
      ['INSERT INTO outbox (id, body) VALUES (?, ?)', [randomUUID(), JSON.stringify({ item })]],
      ['INSERT INTO orders (item) VALUES (?)', [item]],
    ]);
  }

  @OnSchedule({ every: 1_000 }, { name: 'outbox', attempts: Infinity, backoff: () => 1_000 })
  async relay() {
    const { rows } = await db.execute('SELECT id, body FROM outbox ORDER BY rowid LIMIT 1000');
    for (const { id, body } of rows) {
      const deduplicate = { id: id as string, window: 3_600_000 };
      await this.streams.add('orders', JSON.parse(body as string), { deduplicate });
      await db.execute('DELETE FROM outbox WHERE id = ?', [deduplicate.id]);
    }
  }
}

beforeEach(() =>
  db.executeMultiple(`
    DROP TABLE IF EXISTS orders;
    DROP TABLE IF EXISTS outbox;
    CREATE TABLE orders (item TEXT NOT NULL CHECK (item <> ''));
    CREATE TABLE outbox (id TEXT PRIMARY KEY, body TEXT NOT NULL);
  `),
);

afterAll(() => db.close());

const outbox = async () => (await db.execute('SELECT id FROM outbox')).rows;

async function sentOnceRelayed() {
  await until(async () => (await outbox()).length === 0);
  const entries = await redis.client.xrange('orders', '-', '+');
  return entries.map(([, fields]) => JSON.parse(fields[fields.indexOf('mq1:json') + 1]!).item);
}

/** Leaves what a crash leaves: the message in Redis, its row in the outbox, and no process. */
async function dieBetweenSendAndDelete(item: string) {
  await db.execute(
    "CREATE TRIGGER die BEFORE DELETE ON outbox BEGIN SELECT RAISE(ABORT, 'died'); END",
  );
  const app = await start({ providers: [Orders] });
  await app.module.get(Orders).place(item);
  await until(() => app.events.some(({ type }) => type === 'retried'));
  await app.close();
  await db.execute('DROP TRIGGER die');
  expect(await redis.client.xlen('orders')).toBe(1);
  expect(await outbox()).toHaveLength(1);
}

it('sends what was committed, and nothing of a transaction that was rolled back', async () => {
  const orders = (await start({ providers: [Orders] })).module.get(Orders);
  await orders.place('tea');
  await expect(orders.place('')).rejects.toThrow('CHECK constraint failed');
  await orders.place('cake');
  expect(await sentOnceRelayed()).toEqual(['tea', 'cake']);
});

it('sends once when a relay dies between the send and the delete', async () => {
  await dieBetweenSendAndDelete('tea');
  await start({ providers: [Orders] });
  expect(await sentOnceRelayed()).toEqual(['tea']);
});

it('sends twice when the next relay comes after the window', async () => {
  await dieBetweenSendAndDelete('tea');
  const [row] = await outbox();
  const [key] = await redis.client.keys(`*${row!.id as string}*`);
  expect(await redis.client.pexpireat(key!, 1)).toBe(1);
  await start({ providers: [Orders] });
  expect(await sentOnceRelayed()).toEqual(['tea', 'tea']);
});
