// The transport carries events and requests, keeps a failed event's own error, does not retry one
// that a guard denies, and drains first.
import { strict as assert } from 'node:assert';
import { Controller, Module, UseGuards } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import {
  type ClientProxy,
  ClientsModule,
  Ctx,
  EventPattern,
  MessagePattern,
  type MicroserviceOptions,
  Payload,
  RedisContext,
  RpcException,
} from '@nestjs/microservices';
import { RedisMqAdmin } from 'nestjs-redis-mq';
import { RedisStreamsClient, RedisStreamsServer } from 'nestjs-redis-mq/transport';
import { from, lastValueFrom, toArray } from 'rxjs';
import { deferred, redisUrl, startApp, uniqueKey } from '../support/app.js';

const [count, refuse, placed, broken] = [
  { cmd: uniqueKey() },
  uniqueKey(),
  uniqueKey(),
  uniqueKey(),
];
const denied = uniqueKey();
const started = deferred();
const closing = deferred();
const steps: string[] = [];

@Controller()
class Orders {
  @MessagePattern(count)
  count(numbers: number[]) {
    return from(numbers);
  }

  @MessagePattern(refuse)
  refuse(@Payload() code: number, @Ctx() context: RedisContext) {
    throw new RpcException({ code, pattern: context.getChannel() });
  }

  @EventPattern<string>(broken)
  fail() {
    throw new Error('The card was declined');
  }

  @EventPattern<string>(denied)
  @UseGuards({ canActivate: () => false })
  never() {}

  @EventPattern<string>(placed)
  async bill(order: string) {
    started.resolve();
    await closing.promise;
    steps.push(`billed ${order}`);
  }

  onModuleDestroy() {
    steps.push('destroyed');
  }
}

@Module({
  imports: [
    ClientsModule.register([
      { name: 'ORDERS', customClass: RedisStreamsClient, options: { connection: redisUrl } },
    ]),
  ],
  controllers: [Orders],
})
class AppModule {}

export async function check() {
  const strategy = new RedisStreamsServer({
    connection: redisUrl,
    group: 'billing',
    events: { attempts: 2, backoff: 1 },
  });
  const deadLettered = deferred<unknown>();
  strategy.on('dead-lettered', deadLettered.resolve);
  const app = await NestFactory.createMicroservice<MicroserviceOptions>(AppModule, {
    strategy,
    logger: false,
  });
  const client = app.get<ClientProxy>('ORDERS');
  await lastValueFrom(client.emit(broken, {}));
  await app.enableShutdownHooks(['SIGTERM']).listen();

  assert.deepEqual(await lastValueFrom(client.send(count, [1, 2]).pipe(toArray())), [1, 2]);
  await assert.rejects(lastValueFrom(client.send(refuse, 404)), { code: 404, pattern: refuse });

  await deadLettered.promise;
  const tools = await startApp({});
  const [letter] = await tools.get(RedisMqAdmin).deadLetters({ stream: broken, group: 'billing' });
  await tools.close();
  assert.deepEqual([letter.error, letter.attempts], ['The card was declined', 2]);

  const refused = deferred<{ attempt: number }>();
  strategy.on('dead-lettered', refused.resolve);
  client.emit(denied, {});
  assert.equal((await refused.promise).attempt, 1);

  // Only on a signal does Nest destroy providers first. It then raises the signal again, and the
  // second listener keeps that from ending the check.
  client.emit(placed, 'A-1');
  await started.promise;
  const raised = deferred<unknown>();
  process.emit('SIGTERM', 'SIGTERM');
  process.once('SIGTERM', raised.resolve);
  const keepAlive = setInterval(closing.resolve, 50);
  await raised.promise;
  clearInterval(keepAlive);
  assert.deepEqual(steps, ['billed A-1', 'destroyed']);
}
