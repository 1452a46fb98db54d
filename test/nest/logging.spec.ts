import { expect, it } from '@jest/globals';
import { BadRequestException, UseGuards, UsePipes } from '@nestjs/common';
import { OnChannel, RedisMqEvents } from 'nestjs-redis-mq';
import { z } from 'zod';
import { handler, range, useApps } from '../support/app.js';
import { outcomeOf } from '../support/outcome.js';
import { useRedis } from '../support/redis.js';
import { untilStats } from '../support/stats.js';
import { billing, onOrders } from '../support/streams.js';
import { until } from '../support/until.js';

const redis = useRedis();
const start = useApps(redis);

const fail = (message = 'the database is down') => Promise.reject(new Error(message));

it('logs nothing when all goes well', async () => {
  const app = await start({ providers: [onOrders(() => {})] });
  await outcomeOf(app, 1);
  await app.close();
  expect(app.logs).toEqual([]);
});

it('names the handler, stream, message and error, and not the payload or headers', async () => {
  const app = await start({ providers: [onOrders(() => fail(), { attempts: 2, backoff: 0 })] });
  const id = await app.streams.add('orders', 'secret', { headers: { token: 'secret' } });
  await until(() => app.logs.length === 2);
  const about = `Handlers.handle on "orders": message ${id}`;
  expect(app.logs[0]).toContain(
    `${about} failed attempt 1 and runs again in 0 ms. Error: the data`,
  );
  expect(app.logs[1]).toContain(`${about} was dead-lettered at attempt 2. Error: the database`);
  expect(app.logs[1]).toContain('logging.spec.ts');
  expect(app.logs.join()).not.toContain('secret');
});

const quoting = (value: unknown): never => {
  throw new BadRequestException(`Bad value:\n    at ${String(value)}`);
};

it.each([
  ['codec', { codec: 'json' }, () => {}],
  ['schema', { schema: z.number({ error: ({ input }) => `Bad ${String(input)}` }) }, () => {}],
  ['pipe', {}, UsePipes({ transform: quoting })],
  ['guard', {}, UseGuards({ canActivate: (context) => quoting(context.getArgByIndex(0)) })],
])('keeps out the payload that a refusing %s quotes', async (_, options, decorator) => {
  const Handlers = onOrders(() => {}, options);
  decorator(Handlers);
  const app = await start({ providers: [Handlers] });
  await outcomeOf(app, Buffer.from('secret'));
  expect(app.logs).toEqual([expect.stringContaining('was dead-lettered')]);
  expect(app.logs[0]).not.toContain('secret');
});

it('escapes control characters and cuts a long error short', async () => {
  const message = `a\r\n[Nest] LOG forged\u001b[2J\u202e${'x'.repeat(5_000)}`;
  const app = await start({ providers: [onOrders(() => fail(message))] });
  await outcomeOf(app, 1);
  expect(app.logs[0]).toContain(String.raw`a\u000d\u000a[Nest] LOG forged\u001b[2J\u202e`);
  expect(app.logs[0]!.length).toBeLessThan(1_100);
});

it('logs a flood of failures as one line and a count', async () => {
  const app = await start({ providers: [onOrders((n) => fail(`order ${n}`), { attempts: 1 })] });
  await app.streams.addMany('orders', range(500));
  await untilStats(app, billing, { dead: 500 });
  await app.close();
  expect(app.logs).toEqual([
    expect.stringContaining('order 0'),
    expect.stringMatching(/^499 more like this, the last: .*order 499/),
  ]);
});

const failEach = async (errors: Error[], options: object, stats: object) => {
  const app = await start({ providers: [onOrders((n) => Promise.reject(errors[n]), options)] });
  await app.streams.addMany('orders', range(errors.length));
  await untilStats(app, billing, stats);
  await app.close();
  return app.logs;
};

it.each([
  ['retries', { backoff: 600_000 }, { retrying: 6 }],
  ['dead letters', { attempts: 1 }, { dead: 6 }],
])('logs each new kind of error among %s', async (_, options, stats) => {
  const errors = [
    new Error('Order 1 not found'),
    new Error('Order 2 not found'),
    new RangeError('Order 3 not found'),
    new Error('fetch failed', { cause: new Error('other side closed') }),
    new Error('fetch failed', { cause: new Error('certificate has expired') }),
    new Error('Order 4 not found'),
  ];
  expect(await failEach(errors, options, stats)).toEqual([
    expect.stringContaining('Error: Order 1 not found'),
    expect.stringContaining('RangeError: Order 3 not found'),
    expect.stringContaining('fetch failed: other side closed'),
    expect.stringContaining('fetch failed: certificate has expired'),
    expect.stringMatching(/^2 more like this, the last: .*Order 4/),
  ]);
});

it('logs errors apart that differ only in their code', async () => {
  const errors = ['P2002', 'P2025', 23_505, 23_503, 'Query'].map((code) =>
    Object.assign(new Error('Query failed'), { code }),
  );
  const logs = await failEach(errors, { attempts: 1 }, { dead: 5 });
  expect(logs.map((line) => /Error.*?: Query failed/.exec(line)?.[0])).toEqual([
    ...['P2002', 'P2025', 23_505, 23_503].map((code) => `Error [${code}]: Query failed`),
    'Error: Query failed',
  ]);
});

it('logs each new kind of error of a handler with no retries', async () => {
  const app = await start({ providers: [handler(OnChannel('news'), fail)] });
  for (const error of ['Down', 'Down', 'Refused']) await app.channels.publish('news', error);
  await until(() => app.logs.length === 2);
  expect(app.logs).toEqual([expect.stringContaining('Down'), expect.stringContaining('Refused')]);
});

it('logs a bounded number of lines for errors that share nothing', async () => {
  const errors = range(300).map((n) => new Error(`No ${'x'.repeat(n + 1)}`));
  const logs = await failEach(errors, { attempts: 1 }, { dead: 300 });
  expect(logs).toHaveLength(22);
  expect(logs.at(-1)).toMatch(/^279 more with other errors/);
});

it('logs a key that turns into the wrong type, and recovers when it is gone', async () => {
  const app = await start({ providers: [onOrders(() => {})] });
  await redis.client.set('orders', 'x');
  await until(() => app.logs.some((line) => /Handlers.handle.*"orders" holds a string/.test(line)));
  await redis.client.del('orders');
  expect(await outcomeOf(app, 1)).toMatchObject({ type: 'handled' });
});

it('warns of an eviction policy that deletes queues', async () => {
  await redis.client.config('SET', 'maxmemory-policy', 'allkeys-lru');
  const app = await start().finally(() =>
    redis.cli('CONFIG', 'SET', 'maxmemory-policy', 'noeviction'),
  );
  expect(app.logs).toEqual([expect.stringMatching(/allkeys-lru.*noeviction/)]);
});

it('RedisMqEvents emits the types asked for', async () => {
  const app = await start({ providers: [onOrders((n) => n === 2 && fail())] });
  const types: string[] = [];
  app.module
    .get(RedisMqEvents)
    .on('retried')
    .subscribe(({ type }) => types.push(type));
  await outcomeOf(app, 1);
  await outcomeOf(app, 2);
  expect(types).toEqual(['retried']);
});
