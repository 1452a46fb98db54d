import { setTimeout as sleep } from 'node:timers/promises';
import { afterEach, describe, expect, it } from '@jest/globals';
import {
  OnChannel,
  OnListItem,
  OnStreamMessage,
  PostponeError,
  RedisMqEvents,
} from 'nestjs-redis-mq';
import { config, map, tap } from 'rxjs';
import { gate, handler, type TestApp, useApps } from '../support/app.js';
import { startProxy } from '../support/proxy.js';
import { useRedis } from '../support/redis.js';
import { untilStats } from '../support/stats.js';
import { until } from '../support/until.js';
import { startWorker } from '../support/worker.js';

const redis = useRedis();
const start = useApps(redis);
const first = (app: TestApp, type: string) => until(() => app.events.find((e) => e.type === type));
const identity = { handler: 'Handlers.handle', source: 'jobs', group: 'g' };

it('reports each way that a run can end, with no payload', async () => {
  const errors = [new PostponeError(1), new Error('one'), new Error('two')];
  const handle = () => errors.length > 0 && Promise.reject(errors.shift());
  const on = OnStreamMessage('jobs', { group: 'g', attempts: 2, backoff: () => 2 });
  const app = await start({ providers: [handler(on, handle)] });
  const chosen: string[] = [];
  app.module
    .get(RedisMqEvents)
    .on('retried', 'handled')
    .subscribe(({ type }) => chosen.push(type));

  const id = await app.streams.add('jobs', 'secret');
  await first(app, 'dead-lettered');
  await app.admin.redrive({ stream: 'jobs', group: 'g' });
  await first(app, 'handled');
  const run = { ...identity, id, duration: expect.any(Number) };
  expect(app.events.filter((event) => 'id' in event)).toMatchObject([
    { ...run, type: 'postponed', attempt: 1, delay: 1 },
    { ...run, type: 'retried', attempt: 1, delay: 2, error: { message: 'one' } },
    { ...run, type: 'dead-lettered', attempt: 2, error: { message: 'two' } },
    { ...run, type: 'handled', attempt: 1 },
  ]);
  expect(chosen).toEqual(['retried', 'handled']);
  expect(JSON.stringify(app.events)).not.toContain('secret');
});

it('reports a dropped message', async () => {
  const app = await start({ providers: [handler(OnChannel('c'), () => Promise.reject('no'))] });
  await app.channels.publish('c', 1);
  expect(await first(app, 'dropped')).toMatchObject({
    reason: 'failed',
    count: 1,
    error: { message: 'no' },
  });
});

it('reports messages recovered from a killed worker', async () => {
  const app = await start();
  await app.streams.add('jobs', 1);
  const worker = await startWorker({
    options: { connection: redis.url },
    handlers: [{ on: 'stream', source: 'jobs', options: { group: 'g' }, act: { hold: true } }],
  });
  await untilStats(app, { stream: 'jobs', group: 'g' }, { active: 1 });
  await worker.kill();
  const heir = await start({
    providers: [handler(OnStreamMessage('jobs', { group: 'g', lease: 2_000 }), () => {})],
  });
  expect(await first(heir, 'recovered')).toMatchObject({ ...identity, count: 1 });
});

it('reports a lost lease', async () => {
  const { open, opened } = gate();
  const target = { stream: 'jobs', group: 'g' };
  const app = await start({
    providers: [handler(OnStreamMessage('jobs', { group: 'g' }), () => opened)],
  });
  await app.streams.add('jobs', 1);
  await untilStats(app, target, { active: 1 });
  const [consumer] = await app.admin.consumers(target);
  await app.admin.deleteConsumer(target, consumer!.name);
  expect(await first(app, 'lease-lost')).toMatchObject({ ...identity, count: 1 });
  open();
});

it('reports a broken connection, its return, and the gap in subscriptions', async () => {
  const proxy = await startProxy(redis);
  const app = await start({
    options: { connection: proxy.url },
    providers: [handler(OnChannel('c'), () => {})],
  });
  proxy.cut();
  expect(await first(app, 'gap')).toEqual({ type: 'gap', subscriptions: ['c'] });
  const states = app.events.flatMap((event) => (event.type === 'connection' ? event.state : []));
  expect(states).toEqual(['up', 'down', 'up']);
  await app.close();
  await proxy.close();
});

it('reports a fault in background work', async () => {
  const app = await start({
    providers: [handler(OnListItem('jobs', { pollInterval: 10 }), () => {})],
  });
  await redis.client.set('jobs', 'text');
  expect(await first(app, 'fault')).toMatchObject({
    subject: 'Handlers.handle',
    error: { message: expect.stringContaining('jobs') },
  });
});

describe('on a Redis that evicts', () => {
  const start = useApps(useRedis(['--maxmemory', '64mb', '--maxmemory-policy', 'allkeys-lru']));

  it('reports a warning', async () => {
    expect(await first(await start(), 'warning')).toMatchObject({
      message: expect.stringContaining('allkeys-lru'),
    });
  });
});

describe('a listener that fails', () => {
  afterEach(() => void (config.onUnhandledError = null));
  const explode = () => {
    throw new Error('listener');
  };

  it.each([
    ['by throwing', (events) => events.subscribe(explode)],
    ['by rejecting', (events) => events.subscribe({ next: async () => explode() })],
    ['after an operator', (events) => events.pipe(map(String)).subscribe(explode)],
    ['in an operator', (events) => events.pipe(tap(explode)).subscribe()],
  ] as any[])('%s harms nothing', async (_, listen) => {
    const uncaught: unknown[] = [];
    config.onUnhandledError = (error) => void uncaught.push(error);
    const app = await start({ providers: [handler(OnListItem('jobs'), () => {})] });
    listen(app.module.get(RedisMqEvents).on());
    await app.lists.pushMany('jobs', [1, 2]);
    await untilStats(app, { list: 'jobs' });
    // RxJS reports on a timer, which this one follows.
    await sleep(1);

    expect(uncaught).toEqual([]);
    expect(app.events.filter(({ type }) => type === 'handled')).toHaveLength(2);
    expect(await first(app, 'fault')).toMatchObject({
      subject: 'An event listener',
      error: { message: 'listener' },
    });
  });
});
