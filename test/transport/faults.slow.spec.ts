import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { afterAll, afterEach, beforeAll, describe, expect, it } from '@jest/globals';
import { EventPattern, MessagePattern } from '@nestjs/microservices';
import { RequestInterruptedError, RequestTimeoutError } from 'nestjs-redis-mq/transport';
import { Subject } from 'rxjs';
import { range } from '../support/app.js';
import { useCluster } from '../support/cluster.js';
import { type Proxy, startProxy } from '../support/proxy.js';
import { useRedis } from '../support/redis.js';
import { all, controller, useTransport, watch } from '../support/transport.js';
import { until } from '../support/until.js';

const redis = useRedis();
const { serve, connect } = useTransport(redis);

const quote = MessagePattern('quote');
const echoing = (seen: unknown[] = []) => [controller(quote, (data) => (seen.push(data), data))];
const untilStored = () => until(() => redis.client.xlen('quote'));

describe('when a process ends', () => {
  const children: ChildProcess[] = [];
  afterEach(() => children.splice(0).forEach((child) => child.kill('SIGKILL')));

  function startPeer(role: 'service' | 'caller') {
    const main = fileURLToPath(new URL('../support/transport-peer.mjs', import.meta.url));
    const child = spawn(process.execPath, [main, role, redis.url]);
    children.push(child);
    const steps: string[] = [];
    child.stdout.on('data', (chunk) => steps.push(...String(chunk).trim().split('\n')));
    const end = (signal: NodeJS.Signals) => (child.kill(signal), once(child, 'close'));
    return { steps, end };
  }

  it("runs a killed worker's request again, but not one that is partly answered", async () => {
    const service = startPeer('service');
    const client = connect();
    const single = all(client.send('quote', 'single'));
    const stream = watch(client.send('quote', 'stream'));
    await until(() => service.steps.length === 2 && stream.values.length === 1);
    await service.end('SIGKILL');

    const runs: string[] = [];
    await serve(echoing(runs));
    expect(await single).toEqual(['single']);
    expect(await until(() => stream.error)).toBeInstanceOf(RequestInterruptedError);
    expect({ runs, values: stream.values }).toEqual({ runs: ['single'], values: ['first'] });
  });

  it('drains on SIGTERM before providers are destroyed', async () => {
    const service = startPeer('service');
    const reply = all(connect().send('quote', 'slow'));
    await until(() => service.steps.length);
    await service.end('SIGTERM');
    expect(service.steps).toEqual(['started', 'finished', 'destroyed']);
    expect(await reply).toEqual([0]);
  });

  it("does not run a killed caller's request, and drops it when its keys expire", async () => {
    const caller = startPeer('caller');
    await untilStored();
    await caller.end('SIGKILL');
    const [calls] = await redis.client.keys('mq:replies:*');

    const runs: string[] = [];
    const told = new Set<string>();
    await serve(echoing(runs), {}, (server) => {
      server.on('postponed', ({ type }) => told.add(type));
      server.on('handled', ({ type }) => told.add(type));
    });
    await until(() => told.has('postponed'));
    expect(await redis.client.pttl(calls!)).toBeGreaterThan(0);
    await redis.client.pexpire(calls!, 1);
    await until(() => told.has('handled'));
    expect(runs).toEqual([]);
  });

  it("lets a killed caller's keys expire, though replies go on", async () => {
    const values = new Subject();
    await serve([controller(quote, () => values)]);
    const caller = startPeer('caller');
    await until(() => values.observed);
    await caller.end('SIGKILL');
    const [calls] = await redis.client.keys('mq:replies:*');
    await redis.client.pexpire(calls!, 1_000);
    values.next('unread');
    await until(async () => (await redis.client.keys('mq:replies:*')).length === 2);
    await until(() => (values.next('unread'), !values.observed));
    await until(async () => (await redis.client.keys('mq:replies:*')).length === 0);
  });
});

describe('when a connection breaks', () => {
  let proxy: Proxy;
  beforeAll(async () => void (proxy = await startProxy(redis)));
  afterEach(() => proxy.restore());
  afterAll(() => proxy.close());

  it.each(['caller', 'service'])('a %s loses and repeats no reply', async (side) => {
    const values = new Subject();
    const through = (name: string) => ({ connection: side === name ? proxy.url : redis.url });
    await serve([controller(quote, () => values)], through('service'));
    const seen = watch(connect(through('caller')).send('quote', 1));
    await until(() => values.observed);

    const lost = proxy.swallow(side === 'caller' ? { reply: 'one' } : { request: '"one"' });
    values.next('one');
    await lost;
    proxy.refuse();
    values.next('two');
    proxy.restore();
    await until(() => seen.values.includes('two'));
    values.next('three');
    values.complete();
    await until(() => seen.isComplete);
    expect(seen.values).toEqual(['one', 'two', 'three']);
  });

  it('a request that ran before its registration was confirmed goes on', async () => {
    const values = new Subject();
    await serve([controller(quote, (kind) => (kind === 'stream' ? values : kind))]);
    const client = connect({ connection: proxy.url, timeout: Infinity });
    await all(client.send('quote', 'first'));
    void proxy.swallow({ request: 'endless', connection: 'silent' });
    const seen = watch(client.send('quote', 'stream'));
    await until(() => values.observed);
    values.next('one');
    proxy.cut();
    await until(() => seen.values.length);
    values.next('two');
    values.complete();
    await until(() => seen.isComplete);
    expect(seen.values).toEqual(['one', 'two']);
  });

  it('a request waits for its caller to reconnect, unless it was given up meanwhile', async () => {
    const client = connect({ connection: proxy.url });
    const kept = all(client.send('quote', 'kept'));
    const dropped = watch(client.send('quote', 'dropped'));
    await until(async () => (await redis.client.xlen('quote')) === 2);
    proxy.refuse();
    dropped.stop();

    const runs: string[] = [];
    const outcomes = { postponed: 0, handled: 0 };
    await serve(echoing(runs), {}, (server) => {
      server.on('postponed', () => outcomes.postponed++);
      server.on('handled', () => outcomes.handled++);
    });
    await until(() => outcomes.postponed >= 2);
    proxy.restore();
    expect(await kept).toEqual(['kept']);
    await until(async () => (await redis.client.xpending('quote', 'billing'))[0] === 0);
    expect(runs).toEqual(['kept']);
  });

  it('a request that timed out behind a silent connection is not run', async () => {
    const seen = watch(connect({ connection: proxy.url, timeout: 500 }).send('quote', 'stale'));
    await untilStored();
    proxy.silence();
    expect(await until(() => seen.error)).toBeInstanceOf(RequestTimeoutError);
    const [calls] = await redis.client.keys('mq:replies:*');
    const record = (await redis.client.hvals(calls!)).find((value) => value.includes('deadline'));
    await until(() => Date.now() > JSON.parse(record!).deadline);

    const runs: string[] = [];
    await serve(echoing(runs), { requests: { concurrency: 1 } });
    await all(connect().send('quote', 'fresh'));
    expect(runs).toEqual(['fresh']);
    proxy.cut();
  });

  it('calls made while Redis is away go out when it is back, or name the cause', async () => {
    await serve(echoing());
    proxy.refuse();
    const patient = all(connect({ connection: proxy.url }).send('quote', 1));
    const hasty = connect({ connection: proxy.url, timeout: 100, sendTimeout: 100 });
    await expect(all(hasty.send('quote', 2))).rejects.toThrow('Redis is unreachable');
    await expect(all(hasty.emit('quote', 3))).rejects.toThrow('It was not stored');
    proxy.restore();
    expect(await patient).toEqual([1]);
  });
});

describe('on Cluster', () => {
  const cluster = useCluster();

  it('carries events and requests across slots and cut connections', async () => {
    const { connection } = cluster;
    const patterns = ['a', 'b', 'c', { cmd: 'sum' }, { nested: { empty: {} } }];
    const events: number[] = [];
    const handlers = [
      controller(MessagePattern(patterns), (n) => n),
      controller(EventPattern('placed'), (n) => events.push(n)),
    ];
    const { app } = await serve(handlers, { connection });
    const clients = range(4).map(() => connect({ connection }));
    const ask = async () => {
      const replies = range(20).map((n) => all(clients[n % 4]!.send(patterns[n % 5], n)));
      expect((await Promise.all(replies)).flat()).toEqual(range(20));
    };
    await ask();
    const asking = ask();
    for (const { client } of cluster.nodes) {
      for (const type of ['normal', 'pubsub']) await client.call('CLIENT', 'KILL', 'TYPE', type);
    }
    await asking;
    await ask();
    clients[0]!.emit('placed', 7);
    expect(await until(() => events[0])).toBe(7);
    await Promise.all([app, ...clients].map((each) => each.close()));
  });
});
