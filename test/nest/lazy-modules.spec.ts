import { describe, expect, it } from '@jest/globals';
import { Inject, Injectable, Scope, UseGuards } from '@nestjs/common';
import { LazyModuleLoader, REQUEST } from '@nestjs/core';
import { Test } from '@nestjs/testing';
import { OnChannel, OnListItem, OnStreamMessage } from 'nestjs-redis-mq';
import { RedisMqTestKit } from 'nestjs-redis-mq/testing';
import { Runtime } from '../../libs/redis-mq/src/broker/runtime.js';
import { gate, handler, type TestApp, useApps, useAppsOf } from '../support/app.js';
import { outcomeOf } from '../support/outcome.js';
import { useRedis } from '../support/redis.js';
import { onOrders } from '../support/streams.js';
import { moduleOf } from '../support/transport.js';
import { until } from '../support/until.js';

const redis = useRedis();
const onRedis = useApps(redis);
const onKit = useAppsOf((options) => new RedisMqTestKit().forRoot(options));

const load = (app: TestApp, module) => app.module.get(LazyModuleLoader).load(() => module);
const running = (app: TestApp) => app.module.get(Runtime).handlers.map(({ source }) => source);
const withHandler = (handle: () => unknown = () => {}) =>
  moduleOf({ providers: [onOrders(handle)] });

describe.each([
  ['Redis', onRedis],
  ['the testing kit', onKit],
])('on %s, a handler in a lazily loaded module', (_, start) => {
  it('runs with its enhancers and scope, on what was waiting', async () => {
    const steps: unknown[] = [];
    class Guard {
      canActivate = () => steps.push('guard') > 0;
    }
    @Injectable({ scope: Scope.REQUEST })
    class Host {
      constructor(@Inject(REQUEST) private readonly request: any) {}
      @OnListItem('mail', { attempts: 1 })
      @UseGuards(Guard)
      handle() {
        steps.push(this.request.data);
      }
    }
    const app = await start();
    await app.lists.push('mail', 1);
    await load(app, moduleOf({ imports: [moduleOf({ providers: [Host] })] }));
    await until(() => steps.length === 2);
    expect(steps).toEqual(['guard', 1]);
  });

  it('starts once, however often it is loaded or imported', async () => {
    const eager = moduleOf({ providers: [handler(OnListItem('mail'), () => {})] });
    const lazy = withHandler();
    const app = await start({ imports: [eager] });
    await Promise.all([load(app, lazy), load(app, lazy)]);
    await load(app, moduleOf({ imports: [eager, lazy] }));
    expect(running(app)).toEqual(['mail', 'orders']);
  });

  it.each(['while the app is built', 'after the start'])(
    'starts once when its dynamic module is loaded three times %s',
    async (moment) => {
      const heard: unknown[] = [];
      const providers = [handler(OnChannel('news'), (text) => heard.push(text))];
      const module = moduleOf({});
      const loadThrice = async (loader: LazyModuleLoader) => {
        for (let n = 0; n < 3; n++) await loader.load(() => ({ module, providers }));
      };
      const early = { provide: 'early', useFactory: loadThrice, inject: [LazyModuleLoader] };
      const app = await start({ providers: moment === 'after the start' ? [] : [early] });
      if (moment === 'after the start') await loadThrice(app.module.get(LazyModuleLoader));
      for (const text of ['first', 'last']) await app.channels.publish('news', text);
      await until(() => heard.includes('last'));
      expect([heard, running(app)]).toEqual([['first', 'last'], ['news']]);
    },
  );

  it('starts beside one of the same name and source in another class', async () => {
    const app = await start({ providers: [handler(OnChannel('news'), () => {})] });
    await load(app, moduleOf({ providers: [handler(OnChannel('news'), () => {})] }));
    expect(running(app)).toEqual(['news', 'news']);
  });

  it.each(['a factory', 'onModuleInit', 'onApplicationBootstrap'])(
    'runs when %s loads it',
    async (moment) => {
      const steps: string[] = [];
      const lazy = withHandler(() => steps.push('handled'));
      const useFactory = async (loader: LazyModuleLoader) => {
        const loadLazy = () => loader.load(() => lazy);
        return moment === 'a factory' ? loadLazy() : { [moment]: loadLazy };
      };
      const app = await start({
        providers: [{ provide: 'loader', useFactory, inject: [LazyModuleLoader] }],
      });
      await outcomeOf(app, 1);
      expect([steps, running(app)]).toEqual([['handled'], ['orders']]);
    },
  );

  it('takes its override', async () => {
    const handlers = { 'Handlers.handle': { lazy: true, source: 'refunds' } };
    const app = await start({ options: { handlers } });
    await load(app, withHandler());
    await app.streams.add('refunds', 1);
    await until(() => app.events.some(({ type }) => type === 'handled'));
    expect([running(app), app.logs]).toEqual([['refunds'], []]);
  });

  it('shows up a misspelt override', async () => {
    await expect(start({ options: { handlers: { 'Handlers.handle': {} } } })).rejects.toThrow(
      'add { lazy: true }',
    );
    const app = await start({ options: { handlers: { 'Handler.handle': { lazy: true } } } });
    await load(app, withHandler());
    expect(await until(() => app.logs.join())).toMatch(
      /"Handler.handle", which is no handler.*: Handlers.handle/,
    );
  });

  it('does not run under consume: false, or after shutdown', async () => {
    const [api, closed] = [await start({ options: { consume: false } }), await start()];
    await closed.close();
    for (const app of [api, closed]) await load(app, withHandler());
    expect([...running(api), ...running(closed)]).toEqual([]);
  });

  it('is drained before providers are destroyed', async () => {
    const steps: string[] = [];
    const { open, opened } = gate();
    const database = { onModuleDestroy: () => steps.push('destroyed') };
    const app = await start({ providers: [{ provide: 'database', useValue: database }] });
    await load(
      app,
      withHandler(() => (steps.push('started'), opened.then(() => steps.push('finished')))),
    );
    await app.streams.add('orders', 1);
    await until(() => steps.length);
    setImmediate(open);
    await app.close();
    expect(steps).toEqual(['started', 'finished', 'destroyed']);
  });

  it('fails its load() if it is wrong, and leaves the app running', async () => {
    const app = await start();
    const wrong = handler(OnStreamMessage('orders', {} as never), () => {});
    await expect(load(app, moduleOf({ providers: [wrong] }))).rejects.toThrow('needs either');
    await load(app, withHandler());
    expect(await outcomeOf(app, 1)).toMatchObject({ type: 'handled' });
  });
});

it('opens all the handlers of a lazy module or none, and can be loaded again', async () => {
  const app = await onRedis();
  const lazy = moduleOf({ providers: [onOrders(() => {}), handler(OnListItem('mail'), () => {})] });
  await redis.client.set('mail', 'taken');
  await expect(load(app, lazy)).rejects.toThrow(/"mail".*string/);
  expect(running(app)).toEqual([]);
  await redis.client.del('mail');
  await load(app, lazy);
  expect(running(app)).toEqual(['orders', 'mail']);
});

it('lets the testing kit deliver to a lazy handler as soon as it is loaded', async () => {
  const mq = new RedisMqTestKit();
  const app = await Test.createTestingModule({ imports: [mq.forRoot()] }).compile();
  await app.init();
  await app.get(LazyModuleLoader).load(() => withHandler());
  expect(await mq.deliver({ stream: 'orders' }, 1)).toMatchObject([{ type: 'handled' }]);
  await app.close();
});
