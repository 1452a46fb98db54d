import { describe, expect, it } from '@jest/globals';
import { Controller, Inject, Injectable, Module, Scope, UseGuards } from '@nestjs/common';
import { APP_GUARD, APP_PIPE, REQUEST } from '@nestjs/core';
import { OnStreamMessage, RedisMqModule } from 'nestjs-redis-mq';
import { useApps } from '../support/app.js';
import { outcomeOf } from '../support/outcome.js';
import { useRedis } from '../support/redis.js';
import { billing, onOrders } from '../support/streams.js';
import { until } from '../support/until.js';

const redis = useRedis();
const start = useApps(redis);

const OnOrders = (group = 'billing') => OnStreamMessage('orders', { group });
const groups = async () =>
  ((await redis.client.xinfo('GROUPS', 'orders')) as string[][]).map((info) => info[1]);

describe('discovery', () => {
  it('finds a handler in a nested module that exports nothing', async () => {
    @Module({ providers: [onOrders(() => {})] })
    class Inner {}
    @Module({ imports: [Inner] })
    class Outer {}
    expect(await outcomeOf(await start({ imports: [Outer] }), 1)).toMatchObject({
      type: 'handled',
    });
  });

  it('runs an instance once, however many tokens it has', async () => {
    const Host = onOrders(() => {});
    const app = await start({
      providers: [
        Host,
        { provide: 'alias', useExisting: Host },
        { provide: 'again', useFactory: (host) => host, inject: [Host] },
        { provide: 'null', useValue: null },
        { provide: 'bare', useValue: Object.create(null) },
      ],
    });
    await outcomeOf(app, 1);
    expect(await redis.client.hlen('orders:mq{orders}:group:billing:workers')).toBe(1);
  });

  it('runs one method for each of its decorators', async () => {
    const sources: string[] = [];
    class Host {
      @OnOrders()
      @OnStreamMessage('refunds', { group: 'billing' })
      handle(_, ctx) {
        sources.push(ctx.source);
      }
    }
    const { streams } = await start({ providers: [Host] });
    await Promise.all([streams.add('orders', 1), streams.add('refunds', 1)]);
    await until(() => sources.length === 2);
    expect(sources.toSorted()).toEqual(['orders', 'refunds']);
  });

  it('gives a subclass the handlers and guards of its base, under its own name', async () => {
    const steps: string[] = [];
    @UseGuards({ canActivate: () => steps.push('guard') > 0 })
    class Base {
      @OnOrders()
      handle() {
        steps.push('base');
      }
    }
    class Child extends Base {
      override handle() {
        steps.push('child');
      }
    }
    const app = await start({ providers: [Child] });
    expect(await outcomeOf(app, 1)).toMatchObject({ handler: 'Child.handle' });
    expect(steps).toEqual(['guard', 'child']);
  });

  it('lets a subclass declare an inherited handler anew', async () => {
    class Base {
      @OnOrders('base')
      handle() {}
    }
    class Child extends Base {
      @OnOrders('child')
      override handle() {}
    }
    await start({ providers: [Child] });
    expect(await groups()).toEqual(['child']);
  });

  it('calls a method through a decorator that wraps it', async () => {
    const seen: unknown[] = [];
    const Doubled: MethodDecorator = (_, __, descriptor: PropertyDescriptor) => {
      const inner = descriptor.value;
      descriptor.value = (n: number) => inner(n * 2);
    };
    class Host {
      @Doubled
      @OnOrders()
      handle(n: number) {
        seen.push(n);
      }
    }
    await outcomeOf(await start({ providers: [Host] }), 2);
    expect(seen).toEqual([4]);
  });

  it('refuses a static handler', () => {
    expect(() => {
      class Host {
        @OnOrders()
        static handle() {}
      }
      return Host;
    }).toThrow('Host.handle: a handler cannot be static.');
  });

  it('refuses a second forRoot()', async () => {
    const imports = [RedisMqModule.forRoot({ connection: redis.url })];
    await expect(start({ imports })).rejects.toThrow('import forRoot() once');
  });
});

describe('request scope', () => {
  @Injectable({ scope: Scope.REQUEST })
  class Tenant {
    readonly steps: string[] = [];
    constructor(@Inject(REQUEST) readonly request: any) {}
  }

  @Injectable()
  class Guard {
    constructor(private readonly tenant: Tenant) {}
    canActivate() {
      this.tenant.steps.push('guard');
      return this.tenant.request.context.headers.tenant !== 'banned';
    }
  }

  @Injectable()
  class Pipe {
    constructor(private readonly tenant: Tenant) {}
    transform(value: unknown) {
      return `${String(value)} of ${this.tenant.request.getContext().headers.tenant}`;
    }
  }

  function scopedHost() {
    const seen: unknown[] = [];
    @Injectable()
    class Host {
      constructor(private readonly tenant: Tenant) {}
      @OnOrders()
      handle() {
        seen.push([this.tenant.request.data, ...this.tenant.steps]);
      }
    }
    return { Host, seen };
  }

  it.each([
    ['provider', (Host) => ({ providers: [Tenant, Host] })],
    ['controller', (Host) => (Controller()(Host), { providers: [Tenant], controllers: [Host] })],
  ])('makes a %s and its guard anew for each message', async (_, register) => {
    const { Host, seen } = scopedHost();
    UseGuards(Guard)(Host);
    const app = await start(register(Host));
    await outcomeOf(app, 1);
    await outcomeOf(app, 2);
    expect(seen).toEqual([
      [1, 'guard'],
      [2, 'guard'],
    ]);
  });

  it('runs the handlers of a scoped factory whose token is their class', async () => {
    const { Host, seen } = scopedHost();
    const factory = { provide: Host, useFactory: (tenant) => new Host(tenant), inject: [Tenant] };
    await outcomeOf(await start({ providers: [Tenant, factory] }), 1);
    expect(seen).toEqual([[1]]);
  });

  it('applies a scoped guard to a factory provider', async () => {
    const Host = onOrders(() => {});
    UseGuards(Guard)(Host);
    const app = await start({
      providers: [Tenant, { provide: 'host', useFactory: () => new Host() }],
    });
    expect(await outcomeOf(app, 1, { tenant: 'a' })).toMatchObject({ type: 'handled' });
    expect(await outcomeOf(app, 1, { tenant: 'banned' })).toMatchObject({ type: 'dead-lettered' });
  });

  it('refuses to start with a guard that cannot be made', async () => {
    const Host = onOrders(() => {});
    UseGuards(Guard)(Host);
    const providers = [{ provide: 'host', useFactory: () => new Host() }];
    await expect(start({ providers })).rejects.toThrow(/dependencies of the Guard/);
  });

  it('applies a scoped guard to a singleton', async () => {
    const Host = onOrders(() => {});
    UseGuards(Guard)(Host);
    const app = await start({ providers: [Tenant, Host] });
    expect(await outcomeOf(app, 1, { tenant: 'a' })).toMatchObject({ type: 'handled' });
    expect(await outcomeOf(app, 1, { tenant: 'banned' })).toMatchObject({ type: 'dead-lettered' });
  });

  it('applies a scoped global guard and pipe', async () => {
    const scope = Scope.REQUEST;
    const seen: unknown[] = [];
    const app = await start({
      options: { globalEnhancers: ['guards'] },
      providers: [
        Tenant,
        onOrders((payload) => seen.push(payload)),
        { provide: APP_GUARD, useClass: Guard, scope },
        { provide: APP_PIPE, useClass: Pipe, scope },
      ],
    });
    await outcomeOf(app, 1, { tenant: 'a' });
    await outcomeOf(app, 2, { tenant: 'banned' });
    await outcomeOf(app, 3, { tenant: 'b' });
    expect(seen).toEqual(['1 of a', '3 of b']);
    expect(await app.admin.stats(billing)).toMatchObject({ dead: 1 });
  });

  it('retries a message whose scoped provider cannot be made', async () => {
    @Injectable({ scope: Scope.REQUEST })
    class Host {
      constructor() {
        throw new Error('no tenant');
      }
      @OnOrders()
      handle() {}
    }
    const outcome = await outcomeOf(await start({ providers: [Host] }), 1);
    expect([outcome.type, outcome.error?.message]).toEqual(['retried', 'no tenant']);
  });

  it('runs a transient provider that nothing injects', async () => {
    const Host = onOrders(() => {});
    Injectable({ scope: Scope.TRANSIENT })(Host);
    expect(await outcomeOf(await start({ providers: [Host] }), 1)).toMatchObject({
      type: 'handled',
    });
  });
});
