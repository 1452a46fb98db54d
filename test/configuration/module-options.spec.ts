import { describe, expect, it } from '@jest/globals';
import { Inject, Injectable, Module } from '@nestjs/common';
import { OnChannel, OnListItem, OnStreamMessage, RedisMqModule } from 'nestjs-redis-mq';
import { gate, handler, range, useApps, useAppsOf } from '../support/app.js';
import { outcomeOf } from '../support/outcome.js';
import { useRedis } from '../support/redis.js';
import { untilStats } from '../support/stats.js';
import { billing, onOrders } from '../support/streams.js';
import { until } from '../support/until.js';

const redis = useRedis();
const start = useApps(redis);

const fail = () => Promise.reject(new Error('no'));
const overriding = (override: object) => ({ handlers: { 'Handlers.handle': override } });

describe('forRootAsync', () => {
  @Module({ providers: [{ provide: 'url', useFactory: () => redis.url }], exports: ['url'] })
  class Config {}

  @Injectable()
  class Options {
    constructor(@Inject('url') private readonly connection: string) {}
    createRedisMqOptions() {
      return Promise.resolve({ connection: this.connection, prefix: 'async:' });
    }
  }

  @Module({ imports: [Config], providers: [Options], exports: [Options] })
  class Shared {}

  const useFactory = (url: string) => new Options(url).createRedisMqOptions();

  describe.each([
    ['useFactory', { imports: [Config], inject: ['url'], useFactory }],
    ['useClass', { imports: [Config], useClass: Options }],
    ['useExisting', { imports: [Shared], useExisting: Options }],
  ])('with %s', (_, options) => {
    const startAsync = useAppsOf(() => RedisMqModule.forRootAsync(options));

    it('runs handlers with the options it gives', async () => {
      const app = await startAsync({ providers: [onOrders(() => {})] });
      expect(await outcomeOf(app, 1)).toMatchObject({ type: 'handled' });
      expect(await redis.client.xlen('async:orders')).toBe(1);
    });
  });
});

describe('handlers', () => {
  it('overrides the decorator, with strings from the environment', async () => {
    const { open, opened } = gate();
    const app = await start({
      options: overriding({
        source: 'eu',
        group: 'g',
        concurrency: ' 3 ',
        attempts: '1',
        enabled: 'TRUE',
      }),
      providers: [onOrders(() => opened.then(fail), { concurrency: 1, attempts: 5 })],
    });
    await app.streams.addMany('eu', range(4));
    await untilStats(app, { stream: 'eu', group: 'g' }, { active: 3, waiting: 1 });
    open();
    await untilStats(app, { stream: 'eu', group: 'g' }, { dead: 4 });
    expect(await redis.client.exists('orders')).toBe(0);
  });

  it.each([
    { attempts: 'Infinity' },
    { retention: 'false' },
    { retention: { maxAge: '1000' } },
    { from: '2026-01-01T00:00:00Z' },
    { atMostOnce: '0', lease: '5000', timeout: '1e4' },
  ])('reads %j', async (override) => {
    const app = await start({ options: overriding(override), providers: [onOrders(() => {})] });
    expect(await outcomeOf(app, 1)).toMatchObject({ type: 'handled' });
  });

  it.each([
    overriding({ timeout: '60.000' }),
    overriding({ backoff: ' 1.500 ' }),
    overriding({ rateLimit: { max: '1.000', per: 1_000 } }),
    { defaults: { concurrency: '1.000' } },
    { sendTimeout: '10,000' },
  ])('refuses a number that countries read differently: %j', async (options: any) => {
    const starting = async () => start({ providers: [handler(OnListItem('q'), fail)], options });
    await expect(starting()).rejects.toThrow('before three digits is ambiguous');
  });

  it.each(['1.5', '0.125', '60000.0', '60000.000', '6e4'])(
    'takes the plain number %j',
    async (backoff) => {
      const handled: unknown[] = [];
      const providers = [handler(OnListItem(backoff), (payload) => void handled.push(payload))];
      await (await start({ providers, options: overriding({ backoff }) })).lists.push(backoff, 1);
      await until(() => handled.length === 1);
    },
  );

  it('leaves the decorator’s value where a variable is unset', async () => {
    const app = await start({
      options: overriding({ source: undefined, attempts: undefined, enabled: undefined }),
      providers: [onOrders(fail, { attempts: 1 })],
    });
    expect(await outcomeOf(app, 1)).toMatchObject({ type: 'dead-lettered' });
  });

  it('goes by the name option', async () => {
    const app = await start({
      options: { handlers: { bill: { attempts: 1 } } },
      providers: [onOrders(fail, { name: 'bill' })],
    });
    expect(await outcomeOf(app, 1)).toMatchObject({ type: 'dead-lettered', handler: 'bill' });
  });

  it.each([overriding({ enabled: false }), overriding({ enabled: '0' }), { consume: 'false' }])(
    'no handler joins with %j, and sends work',
    async (options) => {
      const app = await start({ options: options as object, providers: [onOrders(() => {})] });
      await app.streams.add('orders', 1);
      expect(await redis.client.xinfo('GROUPS', 'orders')).toEqual([]);
    },
  );
});

describe('defaults', () => {
  it('apply where a source can honour them, and yield to the decorator', async () => {
    const app = await start({
      options: { defaults: { attempts: 2, backoff: 0, popFrom: 'left' } },
      providers: [
        onOrders(fail),
        onOrders(fail, { group: 'audit', attempts: 3 }),
        onOrders(() => {}, { broadcast: true }),
        handler(OnChannel('news'), () => {}),
      ],
    });
    await app.streams.add('orders', 1);
    for (const [group, attempts] of [
      ['billing', 2],
      ['audit', 3],
    ] as const) {
      await untilStats(app, { ...billing, group }, { dead: 1 });
      expect(await app.admin.deadLetters({ ...billing, group })).toMatchObject([{ attempts }]);
    }
  });
});

describe('a start-up error names', () => {
  it.each([
    [{ host: 'localhost' }, 'RedisMqModule: "host" is not an option here. Use: connection,'],
    [{ consume: 'maybe' }, '"consume" must be true or false, not \'maybe\''],
    [{ sendTimeout: '10s' }, '"sendTimeout" must be milliseconds'],
    [{ shutdownTimeout: NaN }, '"shutdownTimeout" must be milliseconds'],
    [{ maxMessageSize: 0 }, '"maxMessageSize" must be a whole number'],
    [{ defaults: { retries: 3 } }, 'in "defaults": "retries" is not an option here'],
    [{ globalEnhancers: ['guard'] }, '"globalEnhancers" must be an array of'],
    [{ handlers: { 'Handler.handle': {} } }, 'which is no handler. There are: Handlers.handle.'],
    [overriding({ concurrency: '' }), 'Handlers.handle (a group handler): "concurrency" must be'],
    [overriding({ enabled: 'no' }), 'Handlers.handle: "enabled" must be true or false'],
    [overriding({ source: '' }), 'Handlers.handle: Expected the name or contract of a stream'],
  ])('the module option in %j', async (options, message) => {
    const providers = [onOrders(() => {})];
    await expect(start({ options: options as object, providers })).rejects.toThrow(message);
  });

  it.each([
    [OnStreamMessage, undefined, "either { group: 'name' }"],
    [OnStreamMessage, { group: 'g', broadcast: true }, "either { group: 'name' }"],
    [OnStreamMessage, { group: '' }, '"group" must be a non-empty string'],
    [OnStreamMessage, { group: 'g', concurency: 2 }, '"concurency" is not an option here'],
    [OnStreamMessage, { group: 'g', concurrency: 1.5 }, '"concurrency" must be a whole number'],
    [OnStreamMessage, { group: 'g', attempts: 0 }, '"attempts" must be'],
    [OnStreamMessage, { group: 'g', lease: 30 }, '"lease" must be milliseconds from 100'],
    [OnStreamMessage, { group: 'g', from: new Date(NaN) }, '"from" must be'],
    [OnStreamMessage, { group: 'g', schema: {} }, '"schema" must be a Standard Schema'],
    [OnStreamMessage, { group: 'g', atMostOnce: true, attempts: 2 }, 'never retries'],
    [OnStreamMessage, { broadcast: true, attempts: 2 }, '"attempts" is not an option here'],
    [OnListItem, { codec: 'fields' }, '"codec" must be'],
    [OnChannel, { lease: 1_000 }, '"lease" is not an option here'],
  ] as [any, unknown, string][])(
    'the handler of %p with %j',
    async (decorator, options, message) => {
      const started = start({ providers: [handler(decorator('orders', options), () => {})] });
      await expect(started).rejects.toThrow(/^Handlers\.handle/);
      await expect(started).rejects.toThrow(message);
    },
  );

  it.each([{}, { broadcast: true }])('the key of the wrong type, for %j', async (options) => {
    await redis.client.lpush('orders', 'x');
    await expect(start({ providers: [onOrders(() => {}, options)] })).rejects.toThrow(
      'Handlers.handle: The key "orders" holds a list, not a stream. Use another name, or delete the key.',
    );
  });
});
