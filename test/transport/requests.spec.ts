import { describe, expect, it } from '@jest/globals';
import { UseInterceptors } from '@nestjs/common';
import { MessagePattern } from '@nestjs/microservices';
import { RequestInterruptedError, RequestTimeoutError } from 'nestjs-redis-mq/transport';
import { concat, finalize, from, interval, NEVER, of, Subject, tap } from 'rxjs';
import { gate, range, useApps } from '../support/app.js';
import { callsOf } from '../support/commands.js';
import { useRedis } from '../support/redis.js';
import { all, controller, useTransport, watch } from '../support/transport.js';
import { until } from '../support/until.js';

const redis = useRedis();
const { serve, connect } = useTransport(redis);
const start = useApps(redis);

const quote = MessagePattern('quote');
const untilStored = (count = 1) => until(async () => (await redis.client.xlen('quote')) === count);
const inbox = async () => (await redis.client.keys('mq:replies:{*}'))[0]!;
const echoing = (seen: unknown[] = []) => [controller(quote, (data) => (seen.push(data), data))];

it('answers a request made while the service was down', async () => {
  const reply = all(connect({ timeout: Infinity, prefix: 'shop:' }).send('quote', 1));
  await until(() => redis.client.xlen('shop:quote'));
  await serve(echoing(), { prefix: 'shop:' });
  expect(await reply).toEqual([1]);
});

it('runs a request in only one of the services that have its pattern', async () => {
  const seen: number[] = [];
  await serve(echoing(seen), { group: 'billing' });
  await serve(echoing(seen), { group: 'shipping' });
  const client = connect();
  const replies = await Promise.all(range(100).map((n) => all(client.send('quote', n))));
  expect(replies.flat()).toEqual(range(100));
  expect(seen.sort((a, b) => a - b)).toEqual(range(100));
});

it('runs 100 requests at once', async () => {
  let running = 0;
  const { open, opened } = gate();
  const client = connect();
  const replies = range(110).map((n) => all(client.send('quote', n)));
  await untilStored(110);
  await serve([controller(quote, (n) => (running++, opened.then(() => n)))]);
  await until(() => running >= 100);
  expect(running).toBe(100);
  open();
  expect((await Promise.all(replies)).flat()).toEqual(range(110));
});

it('streams thousands of replies in order', async () => {
  await serve([controller(quote, (count) => from(range(count)))]);
  expect(await all(connect().send('quote', 5_000))).toEqual(range(5_000));
});

it('answers a request that throws, and neither retries nor keeps it', async () => {
  let runs = 0;
  const handle = () => Promise.reject(new Error(`Run ${++runs}`));
  await serve([controller(quote, handle)]);
  await expect(all(connect().send('quote', 1))).rejects.toMatchObject({ status: 'error' });
  await until(async () => (await redis.client.xpending('quote', 'billing'))[0] === 0);
  const stats = await (await start()).admin.stats({ stream: 'quote', group: 'billing' });
  expect({ runs, ...stats }).toMatchObject({ runs: 1, waiting: 0, retrying: 0, dead: 0 });
});

it('answers with an error for a reply too large or a request it cannot read', async () => {
  const deserializer = {
    deserialize: (packet) => (packet.data === 'bad' ? JSON.parse('') : packet),
  };
  const handlers = [controller(quote, (size) => 'x'.repeat(size))];
  const { logs } = await serve(handlers, { maxMessageSize: 1_000, deserializer });
  for (const data of [1_000, 'bad']) {
    await expect(all(connect().send('quote', data))).rejects.toMatchObject({ status: 'error' });
  }
  expect(logs.join()).toContain('maxMessageSize is 1000');
});

it.each(['proto-max-bulk-len', 'client-query-buffer-limit'])(
  'fails only the reply that is above the %s of Redis',
  async (setting) => {
    const [, before] = (await redis.client.config('GET', setting)) as string[];
    await redis.client.config('SET', setting, '1mb');
    try {
      const { logs } = await serve([controller(quote, (size) => 'x'.repeat(size))]);
      const client = connect();
      const replies = [1, 1_500_000, 2].map((size) => all(client.send('quote', size)));
      expect(await Promise.allSettled(replies)).toMatchObject([
        { value: ['x'] },
        { reason: { status: 'error' } },
        { value: ['xx'] },
      ]);
      expect(logs.join()).toContain(setting);
    } finally {
      await redis.client.config('SET', setting, before!);
    }
  },
);

it('tells the caller of a request that is dead-lettered', async () => {
  await serve(echoing(), { maxMessageSize: 1_000 });
  const seen = watch(connect({ timeout: Infinity }).send('quote', 'x'.repeat(1_000)));
  expect(await until(() => seen.error)).toBeInstanceOf(RequestInterruptedError);
});

it('gives the values that came before a reply broke off', async () => {
  const { open, opened } = gate();
  let hasStarted = false;
  const deserializer = {
    deserialize: (packet) => ((hasStarted = true), opened.then(() => packet)),
  };
  const seen = watch(connect({ deserializer }).send('quote', 1));
  const { app } = await serve([controller(quote, () => concat(of(1, 2), NEVER))], {
    shutdownTimeout: 400,
  });
  await until(() => hasStarted);
  await app.close();
  await untilStored(0);
  open();
  expect(await until(() => seen.error)).toBeInstanceOf(RequestInterruptedError);
  expect(seen.values).toEqual([1, 2]);
});

it('times out only for the first reply', async () => {
  const values = new Subject();
  await serve([controller(quote, () => concat(of('first'), values))]);
  const client = connect({ timeout: 1_000 });
  const seen = watch(client.send('quote', 1));
  await until(() => seen.values.length === 1);
  await expect(all(client.send('nobody', 1))).rejects.toThrow('No reply to "nobody" in 1000 ms');
  values.next('second');
  await until(() => seen.values.length === 2);
});

describe('a request whose caller gives up', () => {
  const ways: [string, number, (client, seen) => unknown][] = [
    ['by timeout', 500, (_, seen) => until(() => seen.error instanceof RequestTimeoutError)],
    ['by unsubscribing', Infinity, (_, seen) => seen.stop()],
    ['by closing', Infinity, (client) => client.close()],
  ];

  it.each(ways)('%s is removed', async (_, timeout, giveUp) => {
    const client = connect({ timeout });
    const seen = watch(client.send('quote', 'stale'));
    await untilStored();
    await giveUp(client, seen);
    await untilStored(0);
  });

  it.each(ways)('%s is not run, even if it could not be removed', async (_, timeout, giveUp) => {
    await redis.cli('ACL', 'SETUSER', 'keeper', 'on', '>pw', '~*', '&*', '+@all', '-xdel');
    await redis.cli('ACL', 'SETUSER', 'keeper', '(+xdel ~mq:*)');
    const connection = { url: redis.url, username: 'keeper', password: 'pw' };
    const client = connect({ connection, timeout });
    const seen = watch(client.send('quote', 'stale'));
    await untilStored();
    await giveUp(client, seen);

    const runs: string[] = [];
    await serve(echoing(runs), { requests: { concurrency: 1 } });
    await all(connect().send('quote', 'fresh'));
    expect(runs).toEqual(['fresh']);
    await untilStored(1);
  });

  it.each([
    ['busy', interval(5)],
    ['quiet', concat(of(0), NEVER)],
  ])("stops the handler's %s stream", async (_, values) => {
    let isStopped = false;
    await serve([controller(quote, () => values.pipe(finalize(() => (isStopped = true))))]);
    const seen = watch(connect().send('quote', 1));
    await until(() => seen.values.length);
    seen.stop();
    await until(() => isStopped);
  });

  it('stops a stream that never began, after the shutdown timeout', async () => {
    const values = new Subject();
    await serve([controller(quote, () => values)], { shutdownTimeout: 50 });
    const seen = watch(connect().send('quote', 1));
    await until(() => values.observed);
    seen.stop();
    await until(() => !values.observed);
  });

  it('frees the slot of a handler that hangs, after the shutdown timeout', async () => {
    const seen: string[] = [];
    const handle = (kind) => (seen.push(kind), kind === 'hang' ? new Promise(() => {}) : kind);
    await serve([controller(quote, handle)], { shutdownTimeout: 50, requests: { concurrency: 1 } });
    const client = connect({ timeout: 10_000 });
    const hung = watch(client.send('quote', 'hang'));
    await until(() => seen.length);
    hung.stop();
    expect(await all(client.send('quote', 'next'))).toEqual(['next']);
  });

  it('aborts the signal of a running handler, and lets its interceptors finish', async () => {
    const steps: string[] = [];
    const transaction = {
      intercept: (_, next) => next.handle().pipe(tap({ complete: () => steps.push('commit') })),
    };
    const handle = async (_, context) => {
      steps.push('begin');
      await until(() => context.getMessage().signal.aborted);
    };
    await serve([controller([quote, UseInterceptors(transaction)], handle)]);
    const seen = watch(connect().send('quote', 1));
    await until(() => steps.length);
    seen.stop();
    await until(() => steps.includes('commit'));
  });
});

it('leaves no request or reply behind, and no key of the client after close', async () => {
  await serve(echoing());
  const client = connect();
  await Promise.all(range(50).map((n) => all(client.send('quote', n))));
  const [replies, calls] = (await redis.client.keys('mq:replies:*')).sort();
  await untilStored(0);
  await until(async () => (await redis.client.xlen(replies!)) === 0);
  expect((await redis.client.hkeys(calls!)).sort()).toEqual(['presence', 'registration', 'since']);
  await client.close();
  expect(await redis.client.keys('mq:replies:*')).toEqual([]);
});

it('shares its calls of Redis between requests', async () => {
  await serve(echoing());
  const client = connect();
  await all(client.send('quote', 0));
  await redis.client.config('RESETSTAT');
  await Promise.all(range(1_000).map((n) => all(client.send('quote', n))));
  await untilStored(0);
  expect(await callsOf(redis, 'evalsha')).toBeLessThan(500);
  expect(await callsOf(redis, 'xdel')).toBeLessThan(500);
});

it("gets a lone caller's reply from the blocking read", async () => {
  await serve(echoing());
  const client = connect();
  await redis.client.config('RESETSTAT');
  for (const n of range(50)) expect(await all(client.send('quote', n))).toEqual([n]);
  // Each request is registered by a script that trims the replies, and a second would have read its reply.
  expect(await callsOf(redis, 'xtrim')).toBeLessThan(100);
});

it('waits for all its replies on one blocking connection', async () => {
  const client = connect({ connection: { url: redis.url, connectionName: 'caller' } });
  for (const n of range(20)) watch(client.send(`quote.${n}`, n));
  await until(() => redis.client.xlen('quote.19'));
  const lines = async () => (await redis.cli('CLIENT', 'LIST')).match(/name=caller .*/g)!;
  await until(async () => (await lines()).some((line) => line.includes('flags=b')));
  const flags = (await lines()).map((line) => /flags=(\w+)/.exec(line)![1]);
  expect(flags.sort()).toEqual(['N', 'P', 'b']);
});

it('fails a request that Redis has forgotten, and serves the next', async () => {
  const client = connect({ timeout: Infinity });
  const seen = watch(client.send('quote', 1));
  await untilStored();
  await redis.client.flushall();
  expect(await until(() => seen.error)).toBeInstanceOf(RequestInterruptedError);
  await serve(echoing());
  expect(await all(client.send('quote', 2))).toEqual([2]);
});

it('serves a request whose registration finds that Redis has lost its data', async () => {
  await serve(echoing());
  const client = connect();
  await all(client.send('quote', 1));
  await until(async () => (await redis.client.xlen(await inbox())) === 0);
  await redis.client.del(await redis.client.keys('mq:replies:*'));
  expect(await all(client.send('quote', 2))).toEqual([2]);
});

describe('a request of a client that is played by hand', () => {
  const [replies, calls] = ['mq:replies:{hand}', 'mq:replies:{hand}:mq:calls'];
  async function store(fields: object, ownHeaders: object) {
    await redis.client.hset(calls, { presence: '', since: 1, ...fields });
    await redis.client.pexpire(calls, 30_000);
    const headers = { 'mq-reply-to': 'hand', 'mq-request': 'a', ...ownHeaders };
    const meta = JSON.stringify({ headers });
    await redis.client.xadd('quote', '*', 'mq1:meta', meta, 'mq1:json', '{"data":7,"id":"a"}');
  }
  async function expectReply() {
    const [, fields] = await until(async () => (await redis.client.xrange(replies, '-', '+'))[0]);
    expect(fields.slice(0, 3)).toEqual(['request', 'a', 'packet']);
    expect(JSON.parse(fields[3]!)).toEqual({ id: 'a', response: 7, isDisposed: true });
  }

  it('is answered with no number of a registration, as release 0.2.0 stored it', async () => {
    await store({ 'call a': '{}' }, {});
    await serve(echoing());
    await expectReply();
  });

  it('waits for a registration that it has overtaken', async () => {
    await store({ registration: 1 }, { 'mq-registration': '2' });
    let isPostponed = false;
    await serve(echoing(), {}, (server) => server.on('postponed', () => (isPostponed = true)));
    await until(() => isPostponed);
    await redis.client.hset(calls, { registration: 2, 'call a': '{}' });
    await expectReply();
  });
});

it('breaks off a stream when Redis has lost part of it', async () => {
  const values = new Subject();
  await serve([controller(quote, () => values)]);
  const seen = watch(connect().send('quote', 1));
  await until(() => values.observed);
  const [calls] = await redis.client.keys('mq:replies:*:calls');
  const asOnReplica = await redis.client.hgetall(calls!);
  values.next('one');
  await until(() => seen.values.length);
  await redis.client.hset(calls!, asOnReplica);
  values.next('two');
  expect(await until(() => seen.error)).toBeInstanceOf(RequestInterruptedError);
  expect(seen.values).toEqual(['one']);
});

it('works under an ACL with no channels', async () => {
  await redis.cli('ACL', 'SETUSER', 'plain', 'on', '>pw', '~quote*', '~mq:*', '+@all', '-@pubsub');
  const connection = { url: redis.url, username: 'plain', password: 'pw' };
  await serve(echoing(), { connection });
  expect(await all(connect({ connection }).send('quote', 1))).toEqual([1]);
  expect(await all(connect().send('quote', 2))).toEqual([2]);
});

it('names the cause when an ACL forbids the reply keys', async () => {
  await redis.cli('ACL', 'SETUSER', 'narrow', 'on', '>pw', '~quote*', '+@all');
  const client = connect({ connection: { url: redis.url, username: 'narrow', password: 'pw' } });
  await expect(all(client.send('quote', 1))).rejects.toThrow('NOPERM');
});

it('stores a request and its reply as documented', async () => {
  const caller = connect({ timeout: Infinity });
  const seen = watch(caller.send('quote', 1));
  await untilStored();
  const [, [metaField, meta, jsonField, json]] = (await redis.client.xrange('quote', '-', '+'))[0]!;
  const { 'mq-reply-to': client, 'mq-request': id } = JSON.parse(meta!).headers;
  expect([metaField, jsonField]).toEqual(['mq1:meta', 'mq1:json']);
  expect(JSON.parse(json!)).toEqual({ pattern: 'quote', data: 1, id });
  expect(await redis.client.hget(`mq:replies:{${client}}:mq:calls`, `call ${id}`)).toBe('{}');

  const packet = JSON.stringify({ id, response: 'by hand', isDisposed: true });
  await redis.client.xadd(`mq:replies:{${client}}`, '*', 'request', id, 'packet', packet);
  await until(() => seen.isComplete);
  expect(seen.values).toEqual(['by hand']);
});
