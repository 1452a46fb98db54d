import { expect, it } from '@jest/globals';
import { Controller, Inject, Injectable, Logger, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import {
  ClientProxy,
  ClientsModule,
  Ctx,
  EventPattern,
  MessagePattern,
  type MicroserviceOptions,
  Payload,
} from '@nestjs/microservices';
import {
  RedisStreamsClient,
  RedisStreamsContext,
  RedisStreamsServer,
} from 'nestjs-redis-mq/transport';
import { firstValueFrom } from 'rxjs';
import { useApps } from '../support/app.js';
import { useRedis } from '../support/redis.js';
import { until } from '../support/until.js';

const redis = useRedis();
const start = useApps(redis);
Logger.overrideLogger(false);

interface Order {
  id: number;
  prices: number[];
}

it('serves events and requests', async () => {
  const connection = redis.url;
  const charged: number[] = [];
  const charge = async ({ id }: Order, _options: { idempotencyKey: string }) => {
    if (id === 13) throw new Error('The card was declined');
    charged.push(id);
  };

  @Controller()
  class BillingController {
    @MessagePattern({ cmd: 'total' })
    total(order: Order) {
      return order.prices.reduce((sum, price) => sum + price, 0);
    }

    @EventPattern<string>('order.placed')
    async bill(@Payload() order: Order, @Ctx() context: RedisStreamsContext) {
      await charge(order, { idempotencyKey: context.getMessage().idempotencyKey });
    }
  }

  @Module({ controllers: [BillingController] })
  class BillingModule {}

  @Injectable()
  class Checkout {
    constructor(@Inject('BILLING') private readonly billing: ClientProxy) {}

    async place(order: Order) {
      await firstValueFrom(this.billing.emit('order.placed', order));
      return firstValueFrom(this.billing.send<number>({ cmd: 'total' }, order));
    }
  }

  const app = await NestFactory.createMicroservice<MicroserviceOptions>(BillingModule, {
    strategy: new RedisStreamsServer({
      connection,
      group: 'billing',
      patterns: { 'order.placed': { attempts: 3, backoff: 100 } },
    }),
  });
  await app.listen();

  const { module, admin } = await start({
    imports: [
      ClientsModule.register([
        { name: 'BILLING', customClass: RedisStreamsClient, options: { connection } },
      ]),
    ],
    providers: [Checkout],
  });

  try {
    expect(await module.get(Checkout).place({ id: 7, prices: [2, 3] })).toBe(5);
    await module.get(Checkout).place({ id: 13, prices: [] });
    await redis.cli('XADD', 'order.placed', '*', 'mq1:json', '{"data":{"id":8}}');

    const target = { stream: 'order.placed', group: 'billing' };
    await until(async () => (await admin.stats(target)).dead);
    const [letter] = await admin.deadLetters(target);
    expect(letter).toMatchObject({ payload: { data: { id: 13 } }, error: 'The card was declined' });
    await until(() => charged.length === 2);
    expect(charged).toEqual([7, 8]);
  } finally {
    await app.close();
  }
});
