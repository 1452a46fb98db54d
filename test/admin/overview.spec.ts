import { describe, expect, it } from '@jest/globals';
import { defineStream, OnListItem, OnStreamMessage, UnrecoverableError } from 'nestjs-redis-mq';
import { gate, handler, range, useApps } from '../support/app.js';
import { callsOf } from '../support/commands.js';
import { useRedis } from '../support/redis.js';
import { until } from '../support/until.js';

const redis = useRedis();
const start = useApps(redis);
const payloads = (messages) => messages.map((message) => message.payload);

describe('queues', () => {
  it('lists what is in use, with the groups of other programs, and scans no keys', async () => {
    const app = await start({ options: { prefix: 'app:' } });
    await redis.client.config('RESETSTAT');
    await app.streams.add('orders', 1);
    await app.streams.add('audit', 1);
    await app.streams.add(defineStream('wide', { partitions: 4 }), 1);
    await app.lists.push('mail', 1);
    await app.lists.push('gone', 1);
    await app.delayed.schedule('timeouts', 1, { delay: 60_000 });
    await redis.cli('XGROUP', 'CREATE', 'app:orders', 'java', '0');
    await redis.cli('DEL', 'app:gone');

    expect(await app.admin.queues()).toMatchObject([
      { kind: 'stream', name: 'audit', group: undefined, stream: { isTrimmed: false } },
      { kind: 'list', name: 'mail', backlog: 1, oldestAge: null },
      { kind: 'stream', name: 'orders', group: 'java', backlog: 1, stream: { isTrimmed: true } },
      { kind: 'delayed', name: 'timeouts', backlog: 0, scheduled: 1, oldestAge: null },
      { kind: 'stream', name: 'wide', stream: { length: 1, partitions: 4 } },
    ]);
    expect(await redis.client.info('commandstats')).not.toMatch(/cmdstat_(keys|scan)/);
  });
});

describe('inspect', () => {
  it('reports every state of a group, its workers and its rate', async () => {
    const { open, opened } = gate();
    const handle = (word) => {
      if (word === 'retry') throw new Error('later');
      if (word === 'dead') throw new UnrecoverableError('never');
      return word === 'hold' && opened;
    };
    const on = OnStreamMessage('orders', { group: 'billing', backoff: 60_000 });
    const app = await start({ providers: [handler(on, handle)] });
    const target = { stream: 'orders', group: 'billing' };
    await app.streams.addMany('orders', ['ok', 'retry', 'dead', 'hold']);
    await app.streams.add('orders', 'tomorrow', { delay: 86_400_000, maxLen: 100 });
    await until(async () => (await app.admin.stats(target)).dead === 1);
    await app.streams.add('orders', 'behind');

    await until(async () => {
      expect(await app.admin.inspect(target)).toMatchObject({
        backlog: 1,
        oldestAge: expect.any(Number),
        active: 1,
        retrying: 1,
        scheduled: 1,
        dead: 1,
        paused: false,
        workers: [{ handler: 'Handlers.handle' }],
        totals: { handled: 1, deadLettered: 1 },
      });
      return true;
    });
    expect((await app.admin.inspect(target)).throughput).toBeGreaterThan(0);
    expect(payloads(await app.admin.peek(target))).toEqual(['behind']);
    expect(payloads(await app.admin.peek(target, { state: 'scheduled' }))).toEqual(['tomorrow']);
    expect(await app.admin.peek(target, { state: 'retrying' })).toMatchObject([
      { payload: 'retry', attempts: 1, error: 'later', dueAt: expect.any(Date) },
    ]);
    open();
  });

  it('ages a backlog from its oldest entry or due time', async () => {
    const app = await start();
    const hourAgo = Date.now() - 3_600_000;
    await redis.cli('XADD', 'orders', `${hourAgo}-0`, 'n', '1');
    await redis.cli('ZADD', 'timeouts', Math.floor(hourAgo / 1_000), 'in seconds', 4e9, 'in 2096');
    expect((await app.admin.inspect({ stream: 'orders' })).oldestAge).toBeGreaterThanOrEqual(
      3_600_000,
    );
    const timeouts = await app.admin.inspect({ delayed: 'timeouts' });
    expect(timeouts).toMatchObject({ backlog: 1, scheduled: 1 });
    expect(timeouts.oldestAge).toBeGreaterThanOrEqual(3_600_000);
    expect(await app.admin.peek({ delayed: 'timeouts' }, { state: 'scheduled' })).toMatchObject([
      { payload: 'in 2096', dueAt: new Date(4e12) },
    ]);
  });

  it.each([10, 2_400, 4_990])(
    'counts a backlog that has holes, with %d entries read',
    async (read) => {
      const app = await start();
      const ids = await app.streams.addMany('orders', range(5_000));
      await app.admin.createGroup({ stream: 'orders', group: 'g' }, ids[read - 1]);
      await redis.client.xdel('orders', ids[3]!, ids[4_995]!);
      expect((await app.admin.inspect({ stream: 'orders', group: 'g' })).backlog).toBe(
        4_999 - read,
      );
    },
  );
});

describe('a backlog that Redis cannot count', () => {
  it('stays exact from one look to the next, without walking the stream again', async () => {
    const app = await start();
    const target = { stream: 'orders', group: 'g' };
    const waiting = async () => (await app.admin.stats(target)).waiting;
    const read = (count) =>
      redis.client.xreadgroup('GROUP', 'g', 'c', 'COUNT', count, 'STREAMS', 'orders', '>');
    const ids = await app.streams.addMany('orders', range(10_000));
    await app.admin.createGroup(target, ids[4_999]);
    await redis.client.xdel('orders', ids[9_000]!);
    expect(await waiting()).toBe(4_999);

    await read(30);
    await app.streams.addMany('orders', range(7));
    await redis.client.config('RESETSTAT');
    expect(await waiting()).toBe(4_976);
    expect(await callsOf(redis, 'xrange')).toBeLessThan(10);

    await redis.client.xdel('orders', ids[8_000]!);
    expect(await waiting()).toBe(4_975);
    await app.admin.rewindGroup(target, ids[3_999]!);
    expect(await waiting()).toBe(6_005);
    await redis.client.xtrim('orders', 'MAXLEN', 100);
    expect(await waiting()).toBe(100);
  });
});

describe('peek', () => {
  it('pages a list from the end that is read, and takes nothing', async () => {
    const app = await start();
    await app.lists.pushMany('mail', range(5));
    await app.lists.push('mail', 'later', { delay: 60_000 });
    const peek = async (options) => payloads(await app.admin.peek({ list: 'mail' }, options));
    expect(await peek({ offset: 1, limit: 2 })).toEqual([1, 2]);
    expect(await peek({ offset: 4, limit: 2 })).toEqual([4]);
    expect(await peek({ offset: 5 })).toEqual([]);
    expect(await peek({ limit: 2, popFrom: 'left' })).toEqual([4, 3]);
    expect(await peek({ state: 'scheduled' })).toEqual(['later']);
    expect(await redis.client.llen('mail')).toBe(5);
  });
});

describe('pause by handler name', () => {
  it('reaches every list of the handler, from another app, after the worker has gone', async () => {
    const worker = await start({
      providers: [handler(OnListItem(['urgent', 'normal']), () => {})],
    });
    const { admin } = await start();
    const paused = async () => (await admin.queues()).map((queue) => queue.paused);
    await admin.pause({ handler: 'Handlers.handle' });
    expect(await paused()).toEqual([true, true]);
    await worker.close();
    await admin.resume({ handler: 'Handlers.handle' });
    expect(await paused()).toEqual([false, false]);
    await expect(admin.pause({ handler: 'Nobody' })).rejects.toThrow(/"Nobody"/);
  });
});
