import { describe, expect, it } from '@jest/globals';
import { Controller, Global, Injectable, Module, Post, ValidationPipe } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { IsInt } from 'class-validator';
import { OnStreamMessage, RedisMqAdmin, RedisMqModule, StreamProducer } from 'nestjs-redis-mq';
import { gate, useApps } from '../support/app.js';
import { useRedis } from '../support/redis.js';
import { billing, onOrders } from '../support/streams.js';
import { until } from '../support/until.js';

const redis = useRedis();
const start = useApps(redis);

const HOOKS = [
  'onModuleInit',
  'onApplicationBootstrap',
  'onModuleDestroy',
  'beforeApplicationShutdown',
  'onApplicationShutdown',
];
const connections = async () =>
  String(await redis.client.client('LIST'))
    .trim()
    .split('\n').length;

/** A provider that, in each hook, makes a send and then records the hook. */
function hooked(steps: string[]) {
  @Injectable()
  class Database {
    constructor(readonly streams: StreamProducer) {}
  }
  for (const hook of HOOKS) {
    Database.prototype[hook] = async function (this: Database) {
      await this.streams.add('hooks', hook);
      steps.push(hook);
    };
  }
  return Database;
}

function moduleOf(metadata: object, isGlobal = false) {
  @Module(metadata)
  class Feature {}
  if (isGlobal) Global()(Feature);
  return Feature;
}

describe.each([
  ['the root module', (provider) => ({ providers: [provider] })],
  [
    'a nested module',
    (provider) => ({ imports: [moduleOf({ imports: [moduleOf({ providers: [provider] })] })] }),
  ],
  ['a global module', (provider) => ({ imports: [moduleOf({ providers: [provider] }, true)] })],
])('a provider of %s', (_, place) => {
  it('is whole while handlers run, and can send in every hook', async () => {
    await redis.client.xadd('orders', '*', 'n', 1);
    const steps: string[] = [];
    const { open, opened } = gate();
    const handle = async () => {
      steps.push('handler starts');
      await opened;
      // Several round trips, in which a hook that did not wait would finish.
      for (const n of [1, 2, 3]) await app.streams.add('receipts', n);
      steps.push('handler ends');
    };
    const { providers = [], imports } = place(hooked(steps)) as any;
    const app = await start({ imports, providers: [...providers, onOrders(handle)] });
    await until(() => steps.includes('handler starts'));
    const closed = app.close();
    open();
    await closed;
    expect(steps).toEqual(HOOKS.toSpliced(2, 0, 'handler starts', 'handler ends'));
    expect(await redis.client.xlen('hooks')).toBe(HOOKS.length);
  });
});

it('a handler that reads from the latest entry gets what the app sends while it boots', async () => {
  const seen: string[] = [];
  class Host {
    @OnStreamMessage('hooks', { broadcast: true })
    handle(hook: string) {
      seen.push(hook);
    }
  }
  await start({ imports: [moduleOf({ providers: [hooked([])] }, true)], providers: [Host] });
  await until(() => seen.length === 2);
  expect(seen).toEqual(HOOKS.slice(0, 2));
});

it('shutdown delivers a send that nobody awaited, and closes every connection', async () => {
  const app = await start({ providers: [onOrders(() => {})] });
  void app.streams.add('receipts', 1);
  await app.close();
  expect(await redis.client.xlen('receipts')).toBe(1);
  await until(async () => (await connections()) === 1);
});

it('a start that fails leaves no connection open', async () => {
  await redis.client.set('orders', 'x');
  await expect(start({ providers: [onOrders(() => {})] })).rejects.toThrow('holds a string');
  await until(async () => (await connections()) === 1);
});

it('an HTTP app shares its global pipe, and finishes a request that sends during shutdown', async () => {
  const [entered, closing] = [gate(), gate()];
  class OrderDto {
    @IsInt() amount!: number;
  }
  @Controller()
  class Shop {
    constructor(private readonly streams: StreamProducer) {}
    @Post('orders')
    async place() {
      entered.open();
      await closing.opened;
      return this.streams.add('orders', { amount: 1 });
    }
    @OnStreamMessage('orders', { group: 'billing' })
    bill(_order: OrderDto) {}
    beforeApplicationShutdown() {
      closing.open();
    }
  }
  const imports = [RedisMqModule.forRoot({ connection: redis.url })];
  const app = await NestFactory.create(moduleOf({ imports, controllers: [Shop] }), {
    logger: false,
  });
  app.useGlobalPipes(new ValidationPipe());
  app.useGlobalGuards({ canActivate: (context) => context.getType() === 'http' });
  await app.listen(0, '127.0.0.1');

  let response: Promise<Response>;
  try {
    await app.get(StreamProducer).addMany('orders', [{ amount: 'x' }, { amount: 2 }]);
    await until(async () => {
      const stats = await app.get(RedisMqAdmin).stats(billing);
      return stats.dead === 1 && stats.waiting + stats.active === 0;
    });
    const request = { method: 'POST', headers: { connection: 'close' } };
    response = fetch(`${await app.getUrl()}/orders`, request);
    await entered.opened;
  } finally {
    await app.close();
  }
  expect((await response).status).toBe(201);
  expect(await redis.client.xlen('orders')).toBe(3);
});
