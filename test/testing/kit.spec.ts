import { AsyncLocalStorage } from 'node:async_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it, jest } from '@jest/globals';
import {
  defineStream,
  HandlerTimeoutError,
  OnChannel,
  OnDelayedMessage,
  OnListItem,
  OnPattern,
  OnStreamMessage,
  PostponeError,
} from 'nestjs-redis-mq';
import { RedisMqTestKit } from 'nestjs-redis-mq/testing';
import { gate, handler, range } from '../support/app.js';
import { useKit } from '../support/kit.js';

const start = useKit();
const fail = () => Promise.reject(new Error('no'));

describe('sent', () => {
  it('shows each queue its own messages, as they were stored', async () => {
    const { mq, app } = await start();
    const orders = defineStream<{ id: number }>('orders', { partitions: 4, key: ({ id }) => id });
    await app.streams.addMany(orders, [{ id: 1 }, { id: 2 }], { headers: { try: 1 } });
    await app.lists.push('mails', { at: new Date(0) }, { delay: 500 });
    await app.channels.publish('orders', '7', { codec: 'text' });

    expect(mq.sent({ stream: orders })).toMatchObject([
      { payload: { id: 1 }, key: '1', headers: { try: '1' }, dueAt: undefined },
      { payload: { id: 2 }, key: '2' },
    ]);
    expect(mq.sent({ list: 'mails' })).toMatchObject([
      { payload: { at: '1970-01-01T00:00:00.000Z' }, dueAt: new Date(mq.now + 500) },
    ]);
    expect(mq.sent({ channel: 'orders' }, { codec: 'text' })).toMatchObject([{ payload: '7' }]);
    mq.clearSent();
    expect(mq.sent({ stream: orders })).toEqual([]);
  });

  it('leaves out repeats and what the test delivered, and is safe from handlers', async () => {
    const wipe = handler(OnListItem('jobs', { codec: 'buffer' }), (bytes) => bytes.fill(0));
    const { mq, app } = await start([wipe]);
    const deduplicate = { id: 'x', window: 1_000 };
    for (const n of [1, 2]) await app.lists.push('jobs', n, { deduplicate });
    await mq.deliver({ list: 'jobs' }, 3);
    await mq.advance(1_000);
    await app.lists.push('jobs', 4, { deduplicate });
    expect(mq.sent({ list: 'jobs' }).map(({ payload }) => payload)).toEqual([1, 4]);
  });
});

describe('deliver', () => {
  it('gives the outcome of each handler', async () => {
    const { mq } = await start([
      handler(OnStreamMessage('orders', { group: 'billing' }), () => sleep(5)),
      handler(OnStreamMessage('orders', { group: 'mail', attempts: 2, backoff: 0 }), fail),
      handler(OnStreamMessage('orders', { broadcast: true }), fail),
    ]);
    const outcomes = await mq.deliver({ stream: 'orders' }, 1);
    const of = (group?: string) => outcomes.filter((outcome) => outcome.group === group);
    expect(of('billing')).toMatchObject([{ type: 'handled' }]);
    expect(of('mail')).toMatchObject([{ type: 'retried' }, { type: 'dead-lettered' }]);
    expect(of()).toMatchObject([{ type: 'dropped', error: { message: 'no' } }]);
  });

  const partitioned = defineStream('jobs', { partitions: 2 });
  it.each([
    [{ channel: 'jobs' }, OnChannel('jobs', { concurrency: 2 })],
    [{ channel: 'jobs' }, OnPattern('j*')],
    [{ list: 'jobs' }, OnListItem('jobs')],
    [{ delayed: 'jobs' }, OnDelayedMessage('jobs')],
    [{ stream: partitioned }, OnStreamMessage(partitioned, { group: 'g', concurrency: 2 })],
  ] as any[])('tells two messages to %j apart', async (target, decorator) => {
    const { mq } = await start([handler(decorator, (isGood) => (isGood ? sleep(5) : fail()))]);
    const [good, bad] = await Promise.all([mq.deliver(target, true), mq.deliver(target, false)]);
    expect(good).toMatchObject([{ type: 'handled' }]);
    expect(bad).toMatchObject([{ error: { message: 'no' } }]);
  });

  it('tells apart messages that have one entry id in different partitions', async () => {
    const wide = defineStream<number>('wide', { partitions: 8, key: (n) => n });
    const on = OnStreamMessage(wide, { group: 'g', concurrency: 8 });
    const refuse = (n) => Promise.reject(new Error(`no ${n}`));
    const { mq } = await start([handler(on, (n) => (n % 2 ? refuse(n) : sleep(5)))]);
    const outcomes = await Promise.all(range(8).map((n) => mq.deliver({ stream: wide }, n)));
    expect(new Set(outcomes.flat().map(({ id }) => id)).size).toBe(8);
    expect(outcomes).toMatchObject(
      range(8).map((n) => [n % 2 ? { error: { message: `no ${n}` } } : { type: 'handled' }]),
    );
  });

  it('passes headers and plain fields', async () => {
    const seen: unknown[] = [];
    const on = OnStreamMessage('s', { group: 'g' });
    const { mq } = await start([handler(on, (fields, ctx) => seen.push(fields, ctx.headers))]);
    await mq.deliver({ stream: 's' }, { n: 1 }, { codec: 'fields', headers: { tenant: 'a' } });
    expect(seen).toEqual([{ n: '1' }, { tenant: 'a' }]);
  });

  it('names the cause when it cannot deliver', async () => {
    const { mq } = await start([handler(OnListItem('jobs'), () => {})]);
    await expect(mq.deliver({ list: 'job' }, 1)).rejects.toThrow('"job": no handler ran');
    await expect(mq.deliver('jobs' as any, 1)).rejects.toThrow('Name one { stream }');
    await expect(mq.deliver({ list: 'jobs' }, 1, { key: 1 })).rejects.toThrow('"key" is not an');
    await expect(new RedisMqTestKit().deliver({ list: 'a' }, 1)).rejects.toThrow('No app uses');
  });
});

describe('idle', () => {
  it('waits for a chain of handlers across apps', async () => {
    const seen: number[] = [];
    const forward = async (n) => {
      await sleep(5);
      void app.channels.publish('b', n);
    };
    const { mq, app, join } = await start([handler(OnListItem('a'), forward)]);
    await join({ providers: [handler(OnChannel('b'), (n) => sleep(5).then(() => seen.push(n)))] });
    await app.lists.pushMany('a', range(3));
    await mq.idle();
    expect(seen).toEqual(range(3));
  });

  it('waits through a backlog that takes many turns of the event loop', async () => {
    let count = 0;
    const { mq, app } = await start([handler(OnListItem('a'), () => count++)]);
    await app.lists.pushMany('a', range(10_000));
    await mq.idle();
    expect(count).toBe(10_000);
  });

  it('names a handler that never returns', async () => {
    const { open, opened } = gate();
    const { mq, app } = await start([handler(OnListItem('a'), () => opened)], { timeout: 50 });
    await app.lists.push('a', 1);
    await expect(mq.idle()).rejects.toThrow('Handlers.handle still running');
    open();
  });

  it('gives up on messages that never stop', async () => {
    const again = () => Promise.reject(new PostponeError(0));
    const { mq, app } = await start([handler(OnListItem('a'), again)], { timeout: 50 });
    await app.lists.push('a', 1);
    await expect(mq.idle()).rejects.toThrow('not idle after 50 ms');
  });
});

describe('advance', () => {
  it('runs retries, delays and what they send in the order of their times', async () => {
    const log: string[] = [];
    const note = async (name) => {
      await sleep(2);
      log.push(`${name} at ${mq.now - began}`);
      if (name === 'first') await app.streams.add('s', 'sequel', { delay: 1_000 });
    };
    const { mq, app } = await start([
      handler(OnListItem('l', { attempts: 3, backoff: (n) => n * 1_000 }), (n) =>
        note(n).then(fail),
      ),
      handler(OnDelayedMessage('d'), note),
      handler(OnStreamMessage('s', { group: 'g' }), note),
    ]);
    const began = mq.now;
    await app.delayed.schedule('d', 'late', { at: began + 5_001 });
    await app.delayed.schedule('d', 'first', { delay: 500 });
    await app.lists.push('l', 'try');
    await mq.advance(5_000);
    expect(log).toEqual([
      'try at 0',
      'first at 500',
      'try at 1000',
      'sequel at 1500',
      'try at 3000',
    ]);
    expect(await mq.deadLetters({ list: 'l' })).toMatchObject([
      { failedAt: new Date(began + 3_000) },
    ]);
    await mq.advance(1);
    expect(log.at(-1)).toBe('late at 5001');
  });

  it('moves rate limits, batch waits and expiry', async () => {
    const limited: number[] = [];
    const batches: number[][] = [];
    const { mq, app } = await start([
      handler(OnListItem('a', { rateLimit: { max: 1, per: 60_000 } }), (n) => limited.push(n)),
      handler(OnListItem('b', { batch: { size: 9, wait: 60_000 } }), (all) => batches.push(all)),
    ]);
    await app.lists.pushMany('a', range(3), { ttl: 90_000 });
    await app.lists.pushMany('b', range(3));
    await mq.advance(59_999);
    expect([limited, batches]).toEqual([[0], []]);
    await mq.advance(1);
    expect([limited, batches]).toEqual([[0, 1], [range(3)]]);
    await mq.advance(60_000);
    expect(app.events.at(-1)).toMatchObject({ type: 'dropped', reason: 'expired' });
  });

  it('reaches the timeout of a handler that hangs, on request', async () => {
    const on = OnListItem('a', { timeout: 30_000, attempts: 3 });
    const { mq, app } = await start([handler(on, () => new Promise(() => {}))]);
    await app.lists.push('a', 1);
    await mq.advance(600_000, { waitForHandlers: false });
    expect(app.events.at(-1)).toMatchObject({
      type: 'dead-lettered',
      attempt: 3,
      error: expect.any(HandlerTimeoutError),
    });
  });

  it('gives up on a backoff that hangs, and frees its slot', async () => {
    const runs: unknown[] = [];
    const on = OnListItem('a', { backoff: () => new Promise(() => {}) });
    const handle = (name, { attempt }) => runs.push(name) && name === 'a' && attempt < 2 && fail();
    const { mq, app } = await start([handler(on, handle)]);
    await app.lists.pushMany('a', ['a', 'b']);
    await mq.advance(4_999, { waitForHandlers: false });
    expect(runs).toEqual(['a']);
    await mq.advance(1_251, { waitForHandlers: false });
    expect(runs).toEqual(['a', 'b', 'a']);
    expect(app.logs[0]).toContain('It gave no delay within 5000 ms');
  });

  it('refuses to go back', async () => {
    await expect(new RedisMqTestKit().advance(-1)).rejects.toThrow('"duration" must be');
  });

  it("works under the runner's fake timers", async () => {
    jest.useFakeTimers();
    try {
      // Outlasts the consumer's turn, which only a real immediate can then end.
      const slowly = () => (
        Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 11),
        fail()
      );
      const { mq, app } = await start([handler(OnListItem('a'), slowly)], { frozen: false });
      await app.lists.push('a', 1, { delay: 1_000 });
      await mq.advance(3_600_000);
      expect(await mq.deadLetters({ list: 'a' })).toMatchObject([{ attempts: 10 }]);
      await app.close();
    } finally {
      jest.useRealTimers();
    }
  });
});

it("starts a handler after its send has returned, outside the sender's async context", async () => {
  const storage = new AsyncLocalStorage<string>();
  const seen: unknown[] = [];
  const { mq, app } = await start([handler(OnListItem('a'), () => seen.push(storage.getStore()))]);
  await storage.run('request', async () => {
    await app.lists.push('a', 1);
    seen.push('sent');
    await mq.idle();
  });
  expect(seen).toEqual(['sent', undefined]);
});
