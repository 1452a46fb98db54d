import { expect, it } from '@jest/globals';
import {
  createParamDecorator,
  Injectable,
  Scope,
  ParseIntPipe,
  ValidationPipe,
} from '@nestjs/common';
import { APP_PIPE } from '@nestjs/core';
import { Ctx, Payload } from '@nestjs/microservices';
import { IsInt } from 'class-validator';
import {
  JobContext,
  MessageContext,
  OnDeadLetter,
  OnJob,
  OnStreamMessage,
  UnrecoverableError,
} from 'nestjs-redis-mq';
import { useApps } from '../support/app.js';
import { outcomeOf } from '../support/outcome.js';
import { useRedis } from '../support/redis.js';
import { billing } from '../support/streams.js';
import { until } from '../support/until.js';

const start = useApps(useRedis());

const OnOrders = () => OnStreamMessage('orders', { group: 'billing' });
const Header = createParamDecorator(
  (name: string, context) => context.switchToRpc().getContext().headers[name],
);

class OrderDto {
  @IsInt() amount!: number;
}

class Recorder {
  seen: unknown[] = [];
}

async function argumentsOf(Host: new () => Recorder, payload: unknown, ...providers: any[]) {
  const app = await start({ providers: [Host, ...providers] });
  expect(await outcomeOf(app, payload, { tenant: '42' })).toMatchObject({ type: 'handled' });
  return app.module.get(Host).seen;
}

it('@Payload() and @Ctx() go in any order', async () => {
  class Host extends Recorder {
    @OnOrders()
    handle(@Ctx() ctx: MessageContext, @Payload() order: unknown) {
      this.seen = [ctx.source, order];
    }
  }
  expect(await argumentsOf(Host, { n: 1 })).toEqual(['orders', { n: 1 }]);
});

it('contexts are instances of their classes in scoped, dead-letter and run-time handlers', async () => {
  const seen: Record<string, unknown> = {};
  @Injectable({ scope: Scope.REQUEST })
  class Host {
    @OnJob('scoped')
    run(@Ctx() ctx: JobContext) {
      seen.scoped = ctx;
      throw new UnrecoverableError('no');
    }

    @OnDeadLetter({ job: 'scoped' })
    report(_letter: unknown, ctx: MessageContext) {
      seen.letter = ctx;
    }
  }
  const app = await start({ providers: [Host] });
  await app.workers.start({ job: 'late' }, (_, ctx) => void (seen.late = ctx));
  await Promise.all(['scoped', 'late'].map((name) => app.jobs.add(name, 1)));
  await until(() => seen.letter && seen.late);
  for (const context of Object.values(seen)) expect(context).toBeInstanceOf(MessageContext);
  expect(seen).toEqual({
    scoped: expect.any(JobContext),
    late: expect.any(JobContext),
    letter: expect.any(MessageContext),
  });
  expect(seen.letter).not.toBeInstanceOf(JobContext);

  abstract class FakeContext extends JobContext {}
  expect(Object.create(FakeContext.prototype)).toBeInstanceOf(JobContext);
  expect(seen.late).not.toBeInstanceOf(FakeContext);
});

it('@Payload() picks a property and runs its own pipes', async () => {
  class Host extends Recorder {
    @OnOrders()
    handle(
      @Payload('n', ParseIntPipe) n: number,
      @Payload('gone') gone: string,
      ctx: MessageContext,
    ) {
      this.seen = [n, gone, ctx.attempt];
    }
  }
  expect(await argumentsOf(Host, { n: '7' })).toEqual([7, undefined, 1]);
});

it('a custom decorator mixes with undecorated parameters', async () => {
  class Host extends Recorder {
    @OnOrders()
    handle(order: unknown, @Header('tenant', ParseIntPipe) tenant: number, ctx: MessageContext) {
      this.seen = [order, tenant, ctx.attempt];
    }
  }
  expect(await argumentsOf(Host, 'x')).toEqual(['x', 42, 1]);
});

it('a global ValidationPipe makes a DTO of the payload, and leaves the context alone', async () => {
  class Host extends Recorder {
    @OnOrders()
    handle(order: OrderDto, ctx: MessageContext) {
      this.seen = [order instanceof OrderDto, JSON.stringify(order), ctx.signal.aborted];
    }
  }
  const useValue = new ValidationPipe({ transform: true, whitelist: true });
  const seen = await argumentsOf(Host, { amount: 5, extra: 1 }, { provide: APP_PIPE, useValue });
  expect(seen).toEqual([true, '{"amount":5}', false]);
});

it.each([[{ amount: 'five', extra: 1 }], [null], ['text']])(
  'ValidationPipe has %j dead-lettered intact, with the reason',
  async (payload) => {
    class Host {
      @OnOrders()
      handle(@Payload(new ValidationPipe({ whitelist: true })) _order: OrderDto) {}
    }
    const app = await start({ providers: [Host] });
    await outcomeOf(app, payload);
    expect(await app.admin.deadLetters(billing)).toMatchObject([
      { payload, attempts: 1, error: expect.stringContaining('amount must be an integer') },
    ]);
    expect(await outcomeOf(app, { amount: 5 })).toMatchObject({ type: 'handled' });
  },
);
