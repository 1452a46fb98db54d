import { expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import {
  type MessageContext,
  OnStreamMessage,
  RedisMqAdmin,
  StreamProducer,
  StreamReader,
  UnrecoverableError,
} from 'nestjs-redis-mq';
import { firstValueFrom, map, take, toArray } from 'rxjs';
import { useApps } from '../support/app.js';
import { useRedis } from '../support/redis.js';
import { until } from '../support/until.js';

const redis = useRedis();
const start = useApps(redis);

interface Order {
  id: number;
  amount: number;
}

@Injectable()
class Ledger {
  readonly charges = new Map<string, number>();

  charge(key: string, amount: number) {
    this.charges.set(key, amount);
    return Promise.resolve();
  }
}

@Injectable()
class Checkout {
  constructor(private readonly streams: StreamProducer) {}

  place(order: Order) {
    return this.streams.add('orders', order, { headers: { tenant: 'eu' } });
  }
}

@Injectable()
class Billing {
  constructor(private readonly ledger: Ledger) {}

  @OnStreamMessage('orders', { group: 'billing', concurrency: 16 })
  async bill(order: Order, ctx: MessageContext) {
    if (order.amount <= 0) throw new UnrecoverableError('Nothing to charge');
    await this.ledger.charge(ctx.idempotencyKey, order.amount);
  }
}

@Injectable()
class PriceCache {
  readonly prices = new Map<string, number>();

  @OnStreamMessage('prices', { broadcast: true, from: 'beginning' })
  update({ sku, price }: { sku: string; price: number }) {
    this.prices.set(sku, price);
  }
}

it('bills an order', async () => {
  const { module } = await start({ providers: [Checkout, Billing, Ledger] });
  await module.get(Checkout).place({ id: 1, amount: 30 });
  const { charges } = module.get(Ledger);
  await until(() => charges.size);
  expect([...charges]).toEqual([[expect.stringMatching(/^[\da-f]{32}$/), 30]]);
});

it('looks at dead letters and redrives them', async () => {
  const { module, events } = await start({ providers: [Checkout, Billing, Ledger] });
  const deaths = () => events.filter(({ type }) => type === 'dead-lettered').length;
  await module.get(Checkout).place({ id: 1, amount: 0 });
  await until(() => deaths() === 1);
  const admin = module.get(RedisMqAdmin);

  const target = { stream: 'orders', group: 'billing' };
  const letters = await admin.deadLetters<Order>(target, { limit: 20 });
  const ids = letters.map((letter) => letter.id);
  const count = await admin.redrive(target, ids);

  expect(letters).toMatchObject([{ payload: { id: 1 }, error: 'Nothing to charge' }]);
  expect(count).toBe(1);
  await until(() => deaths() === 2);
});

it('fills a cache in every instance', async () => {
  const { streams } = await start();
  await streams.add('prices', { sku: 'tea', price: 3 });
  const providers = [PriceCache];
  for (const { module } of [await start({ providers }), await start({ providers })]) {
    expect(await until(() => module.get(PriceCache).prices.get('tea'))).toBe(3);
  }
});

it('replays the last hour', async () => {
  const { module, streams } = await start();
  await streams.add('orders', { id: 1, amount: 10 }, { id: `${Date.now() - 7_200_000}-0` });
  await streams.add('orders', { id: 2, amount: 20 });
  const reader = module.get(StreamReader);

  const amounts = reader
    .observe<Order>('orders', { from: new Date(Date.now() - 3_600_000) })
    .pipe(map((message) => message.payload.amount));

  expect(await firstValueFrom(amounts.pipe(take(1), toArray()))).toEqual([20]);
});

it('keeps a bounded history', async () => {
  const { streams } = await start();
  const readings = Array.from({ length: 1_500 }, (_, n) => n);

  await streams.addMany('readings', readings, { retention: { maxLength: 1_000 } });

  expect(await redis.client.xlen('readings')).toBe(1_000);
});
