// Each handler starts once and after the init hooks, however the app is started.
import { strict as assert } from 'node:assert';
import { Controller, Module } from '@nestjs/common';
import { AbstractHttpAdapter, NestFactory } from '@nestjs/core';
import { EventPattern, MessagePattern, type MicroserviceOptions } from '@nestjs/microservices';
import { ChannelProducer, OnChannel, RedisMqModule } from 'nestjs-redis-mq';
import { RedisStreamsClient, RedisStreamsServer } from 'nestjs-redis-mq/transport';
import { lastValueFrom } from 'rxjs';
import { deferred, redisUrl as connection, uniqueKey } from '../support/app.js';

/** An HTTP server that does nothing, since no platform is installed. */
function noHttp(): AbstractHttpAdapter {
  const isMissing = (name: string | symbol) => name === 'then';
  return new Proxy({}, { get: (_, name) => (isMissing(name) ? undefined : () => {}) }) as never;
}

async function run(kind: 'microservice' | 'hybrid' | 'deferred') {
  const [channel, placed, quote] = [uniqueKey(), uniqueKey(), uniqueKey()];
  const client = new RedisStreamsClient({ connection });
  const steps: string[] = [];
  const [heard, billed] = [deferred(), deferred()];

  @Controller()
  class Orders {
    @OnChannel(channel)
    hear(text: string) {
      if (text === 'last') heard.resolve();
      else steps.push('heard');
    }

    @EventPattern<string>(placed)
    bill() {
      steps.push('billed');
      billed.resolve();
    }

    @MessagePattern(quote)
    quote() {
      return 1;
    }

    async onApplicationBootstrap() {
      if (kind === 'hybrid') await lastValueFrom(client.send(quote, 1));
      steps.push('booted');
    }
  }

  @Module({ imports: [RedisMqModule.forRoot({ connection })], controllers: [Orders] })
  class AppModule {}

  await lastValueFrom(client.emit(placed, 1));
  const strategy = new RedisStreamsServer({ connection, group: 'billing' });
  const start = async () => {
    if (kind === 'microservice') {
      const options = { strategy, logger: false as const };
      const app = await NestFactory.createMicroservice<MicroserviceOptions>(AppModule, options);
      await app.init();
      await app.listen();
      return app;
    }
    const app = await NestFactory.create(AppModule, noHttp(), { logger: false });
    app.connectMicroservice({ strategy }, { deferInitialization: kind === 'deferred' } as object);
    await app.startAllMicroservices();
    return app.init();
  };
  const app = await start();
  await billed.promise;
  for (const text of ['first', 'last']) await app.get(ChannelProducer).publish(channel, text);
  await heard.promise;
  await Promise.all([app.close(), client.close()]);
  assert.deepEqual(steps.slice(steps.lastIndexOf('booted')), ['booted', 'billed', 'heard'], kind);
}

export async function check() {
  for (const kind of ['microservice', 'hybrid', 'deferred'] as const) await run(kind);
}
