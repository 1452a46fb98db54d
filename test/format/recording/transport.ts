import { Controller } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { EventPattern } from '@nestjs/microservices';
import { lastValueFrom } from 'rxjs';
import { COMMIT, group, importReleased, refuse, type Stage } from './stage.js';

const transport: typeof import('nestjs-redis-mq/transport') = await importReleased(
  `${COMMIT === 'cc50ea2' ? '' : 'addons/'}transport/index.js`,
);

@Controller()
class Billing {
  @EventPattern<string>('order.placed')
  bill() {
    refuse();
  }
}

/** One event that is dead, and one that waits for its service. */
export async function recordTransport(stage: Stage): Promise<void> {
  const { connection } = stage.options;
  const app = await stage.open();
  const client = new transport.RedisStreamsClient({ connection });
  const service = await NestFactory.createMicroservice(
    { module: class BillingModule {}, controllers: [Billing] },
    { strategy: new transport.RedisStreamsServer({ connection, group: 'workers' }), logger: false },
  );
  await service.listen();
  await lastValueFrom(client.emit('order.placed', { state: 'dead' }));
  await app.untilStats(group('order.placed'), { dead: 1 });
  await service.close();

  await lastValueFrom(client.emit('order.placed', { state: 'waiting' }));
  await client.close();
  await app.close();
}
