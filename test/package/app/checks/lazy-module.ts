// A lazy module's wrapped handler runs once, behind a request-scoped guard, in a durable tree too.
import { strict as assert } from 'node:assert';
import { Inject, Injectable, Module, Scope, UseGuards } from '@nestjs/common';
import { ContextIdFactory, LazyModuleLoader, REQUEST } from '@nestjs/core';
import { ChannelProducer, OnChannel } from 'nestjs-redis-mq';
import { deferred, startApp, uniqueKey } from '../support/app.js';

const channel = uniqueKey();
const steps: Record<string, unknown[]> = { guard: [], wrapped: [], durable: [] };
const done = { wrapped: deferred(), durable: deferred() };

const Wrap: MethodDecorator = (_, __, descriptor: PropertyDescriptor) => {
  const inner = descriptor.value;
  descriptor.value = function (this: unknown, ...args: unknown[]) {
    return inner.apply(this, args);
  };
};

@Injectable()
class Guard {
  constructor(@Inject(REQUEST) private readonly request: { data: number }) {}

  canActivate() {
    return steps.guard.push(this.request.data) > 0;
  }
}

@Injectable()
class PlainGuard {
  canActivate() {
    return steps.guard.push('plain') > 0;
  }
}

@Injectable()
class Wrapped {
  @OnChannel(channel)
  @Wrap
  @UseGuards(Guard, PlainGuard)
  @Wrap
  handle(n: number) {
    if (steps.wrapped.push(n) === 2) done.wrapped.resolve();
  }
}

@Injectable({ scope: Scope.REQUEST, durable: true })
class Durable {
  constructor(@Inject(REQUEST) private readonly request: object) {}

  @OnChannel(channel)
  handle() {
    if (steps.durable.push(this.request) === 2) done.durable.resolve();
  }
}

@Module({ providers: [Wrapped, Durable] })
class LazyModule {}

export async function check() {
  const tree = ContextIdFactory.create();
  ContextIdFactory.apply({
    attach: (own) => ({
      resolve: ({ isTreeDurable }) => (isTreeDurable ? tree : own),
      payload: { tenant: 'eu' },
    }),
  });
  const app = await startApp({});
  await app.get(LazyModuleLoader).load(() => LazyModule);
  await app.get(LazyModuleLoader).load(() => LazyModule);
  await app.get(LazyModuleLoader).load(() => ({ module: LazyModule }));
  for (const n of [1, 2]) await app.get(ChannelProducer).publish(channel, n);
  await Promise.all([done.wrapped.promise, done.durable.promise]);
  await app.close();

  assert.deepEqual(steps, {
    guard: [1, 'plain', 2, 'plain'],
    wrapped: [1, 2],
    durable: [{ tenant: 'eu' }, { tenant: 'eu' }],
  });
}
