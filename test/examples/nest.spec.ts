import { expect, it } from '@jest/globals';
import {
  type CanActivate,
  type ExecutionContext,
  Inject,
  Injectable,
  Scope,
  UseGuards,
  ValidationPipe,
} from '@nestjs/common';
import { REQUEST } from '@nestjs/core';
import { Ctx, Payload } from '@nestjs/microservices';
import { IsPositive } from 'class-validator';
import { Redis } from 'ioredis';
import { InjectRedis, type MessageContext, OnStreamMessage, RedisMqEvents } from 'nestjs-redis-mq';
import { useApps } from '../support/app.js';
import { useRedis } from '../support/redis.js';
import { until } from '../support/until.js';

const redis = useRedis();
const start = useApps(redis);

class OrderDto {
  @IsPositive() amount!: number;
}

@Injectable()
class TenantGuard implements CanActivate {
  canActivate(context: ExecutionContext) {
    return 'tenant' in context.switchToRpc().getContext<MessageContext>().headers;
  }
}

@Injectable()
class Revenue {
  constructor(@InjectRedis() private readonly redis: Redis) {}

  @OnStreamMessage('orders', { group: 'revenue' })
  @UseGuards(TenantGuard)
  async record(@Payload(new ValidationPipe()) order: OrderDto, @Ctx() ctx: MessageContext) {
    await this.redis.hset(`revenue:${ctx.headers.tenant}`, ctx.idempotencyKey, order.amount);
  }
}

@Injectable({ scope: Scope.REQUEST })
class Tenant {
  readonly name: string | undefined;

  constructor(@Inject(REQUEST) request: { data: unknown; context: MessageContext }) {
    this.name = request.context.headers.tenant;
  }
}

@Injectable()
class Alerts {
  readonly raised: string[] = [];

  constructor(events: RedisMqEvents) {
    events.on('dead-lettered').subscribe(({ handler, error }) => {
      this.raised.push(`${handler}: ${error.message}`);
    });
  }
}

it('guards and validates a handler, and reports its dead letters', async () => {
  const { module, streams } = await start({ providers: [Revenue, Alerts] });
  const headers = { tenant: 'eu' };
  await streams.add('orders', { amount: 5 });
  await streams.addMany('orders', [{ amount: -1 }, { amount: 30 }], { headers });

  const { raised } = module.get(Alerts);
  await until(async () => raised.length === 2 && (await redis.client.exists('revenue:eu')));
  expect(await redis.client.hvals('revenue:eu')).toEqual(['30']);
  expect(raised).toEqual([
    expect.stringMatching(/^Revenue.record: A guard refused/),
    expect.stringMatching(/amount must be a positive number/),
  ]);
});

it('gives each message its own tenant', async () => {
  const names: unknown[] = [];
  @Injectable()
  class Invoices {
    constructor(private readonly tenant: Tenant) {}

    @OnStreamMessage('orders', { group: 'invoices' })
    issue() {
      names.push(this.tenant.name);
    }
  }
  const { streams } = await start({ providers: [Tenant, Invoices] });
  for (const tenant of ['eu', 'us']) await streams.add('orders', {}, { headers: { tenant } });
  await until(() => names.length === 2);
  expect(names).toEqual(['eu', 'us']);
});
