import { describe, expect, it } from '@jest/globals';
import {
  defineStream,
  OnDelayedMessage,
  OnListItem,
  OnStreamMessage,
  type Target,
  UnrecoverableError,
} from 'nestjs-redis-mq';
import { gate, handler, range, type TestApp, useApps } from '../support/app.js';
import { commandsInScripts } from '../support/commands.js';
import { useRedis } from '../support/redis.js';
import { sources } from '../support/sources.js';
import { untilStats } from '../support/stats.js';
import { addForeign, billing, onOrders, readAs } from '../support/streams.js';
import { until } from '../support/until.js';

const redis = useRedis();
const start = useApps(redis);

async function find(app: TestApp, target: Target, text: string, options = {}) {
  const found: any[] = [];
  for await (const { messages } of app.admin.find(target, text, options)) found.push(...messages);
  return found;
}

/** Every message of a state, a few at a time. */
async function browse(app: TestApp, target: Target, options: object, limit = 7) {
  const all: any[] = [];
  let cursor: string | undefined;
  do {
    const page = await app.admin.browse(target, { ...options, limit, cursor });
    all.push(...page.messages);
    cursor = page.cursor;
    if (cursor) expect(page.messages).toHaveLength(limit);
  } while (cursor);
  return all;
}

const payloadsOf = (messages: any[]) => messages.map(({ payload }) => payload);

describe.each(sources.filter(({ target }) => target))('$title', (source) => {
  const target = source.target!;

  it('finds a message in each state, by payload, error and id', async () => {
    const [running, { open, opened }] = [gate(), gate()];
    const handle = async ({ fate }) => {
      if (fate === 'dead') throw new UnrecoverableError('Card declined');
      if (fate === 'retrying') throw new Error('Gateway (timeout)');
      running.open();
      await opened;
    };
    const app = await start({ providers: [handler(source.on({ backoff: 600_000 }), handle)] });
    await source.send(app, { order: 4711, fate: 'dead' });
    await source.send(app, { order: 4711, fate: 'retrying' });
    await untilStats(app, target, { dead: 1, retrying: 1 });
    await source.send(app, { order: 4711, fate: 'active' });
    await running.opened;
    app.workers.pauseAll();
    await Promise.all(range(1_200).map((order) => source.send(app, { order })));
    await source.send(app, { order: 4711, fate: 'waiting' });
    await source.send(app, { order: 4711, fate: 'scheduled' }, { delay: 600_000 });

    const states = ['dead', 'retrying', 'active', 'scheduled', 'waiting'];
    const found = await until(async () => {
      const all = await find(app, target, '"order":4711');
      expect(all.map(({ state, payload }) => [state, payload.fate])).toEqual(
        states.map((each) => [each, each]),
      );
      return all;
    });
    expect(found[0]).toMatchObject({ error: 'Card declined', failedAt: expect.anything() });
    expect(await find(app, target, ' GATEWAY (TIME ')).toMatchObject([
      { state: 'retrying', attempts: 1 },
    ]);
    expect(await find(app, target, 'Gateway .*')).toEqual([]);
    expect(await find(app, target, found[0].id, { states: ['dead'] })).toHaveLength(1);
    for (const { state, cursor, payload } of found)
      expect((await app.admin.browse(target, { state, cursor, limit: 1 })).messages).toMatchObject([
        { payload },
      ]);
    open();
  });

  it('pages in both directions, and a search goes on from any step', async () => {
    const app = await start({
      providers: [handler(source.on(), () => Promise.reject(new UnrecoverableError('No')))],
    });
    for (const n of range(20)) {
      await source.send(app, n);
      await untilStats(app, target, { dead: n + 1 });
    }
    app.workers.pauseAll();
    await Promise.all(range(30).map((n) => source.send(app, `n${n}`)));
    await until(async () => (await app.admin.inspect(target)).backlog === 30);
    expect(payloadsOf(await browse(app, target, { state: 'dead' }))).toEqual(range(20));
    for (const state of ['dead', 'waiting']) {
      const forward = payloadsOf(await browse(app, target, { state }));
      expect(new Set(forward).size).toBe(state === 'dead' ? 20 : 30);
      expect(payloadsOf(await browse(app, target, { state, newestFirst: true }))).toEqual(
        forward.toReversed(),
      );
    }

    const found: unknown[] = [];
    let cursor: string | undefined;
    do {
      const { value } = await app.admin.find(target, '"n', { cursor, limit: 4 }).next();
      found.push(...payloadsOf(value.messages));
      cursor = value.cursor;
    } while (cursor);
    expect(found.toSorted()).toEqual(
      range(30)
        .map((n) => `n${n}`)
        .sort(),
    );
  });

  it('pages through active messages in order, with a script that reads only its page', async () => {
    const { open, opened } = gate();
    const on = source.on({ concurrency: 600 });
    const app = await start({ providers: [handler(on, () => opened)] });
    await Promise.all(range(600).map((n) => source.send(app, n)));
    await untilStats(app, target, { active: 600 });

    const state = 'active';
    const forward = payloadsOf(await browse(app, target, { state }, 70));
    expect(source.keepsOrder ? forward : forward.toSorted((a, b) => a - b)).toEqual(range(600));
    const reverse = await browse(app, target, { state, newestFirst: true }, 70);
    expect(payloadsOf(reverse)).toEqual(forward.toReversed());

    const scripts = await commandsInScripts(redis, state, async () => {
      const page = await app.admin.browse(target, { state, cursor: reverse[99].cursor, limit: 10 });
      expect(payloadsOf(page.messages)).toEqual(forward.slice(500, 510));
    });
    expect(scripts.length).toBeGreaterThan(0);
    for (const commands of scripts) {
      expect(commands.length).toBeLessThan(150);
      expect(commands.filter((name) => /hkeys|hgetall|xpending/.test(name))).toEqual([]);
    }
    open();
  });

  it('groups dead letters by cause, and clears one cause as it was counted', async () => {
    let isFixed = false;
    const handle = (n: number) => {
      if (!isFixed) throw new UnrecoverableError(n % 3 ? `Order ${n} not found` : 'Status 503');
    };
    const app = await start({ providers: [handler(source.on({ concurrency: 20 }), handle)] });
    await Promise.all(range(900).map((n) => source.send(app, n)));
    await untilStats(app, target, { dead: 900 });
    const { causes, upTo, count } = await app.admin.deadLetterCauses(target);
    expect([count, causes]).toMatchObject([
      900,
      [
        { cause: 'Order # not found', count: 600 },
        { cause: 'Status 503', count: 300 },
      ],
    ]);
    await source.send(app, 1);
    await untilStats(app, target, { dead: 901 });
    expect(await app.admin.purge(target, undefined, { cause: causes[0]!.cause, upTo })).toBe(600);
    isFixed = true;
    expect(await app.admin.redrive(target, undefined, { cause: 'Status 503' })).toBe(300);
    await untilStats(app, target, { dead: 1 });
  });
});

it('finds text however JSON spells it, and what a group has handled', async () => {
  const target = { stream: 'orders', group: 'g' };
  const app = await start({
    providers: [handler(OnStreamMessage('orders', { group: 'g' }), () => {})],
  });
  const spellings = ['"你好"', '"\\u4f60\\u597D"', '"\\"\\\\u4f60\\\\u597d\\""'];
  for (const json of [...spellings, '"a\\/b cafe\u0301"'])
    await redis.client.xadd('orders', '*', 'mq1:json', json);
  await redis.client.xadd('orders', '*', 'greeting', '你好');
  await untilStats(app, target);
  expect((await find(app, target, '你好')).map(({ state }) => state)).toEqual(
    Array(4).fill('handled'),
  );
  expect(await find(app, target, 'A/B CAFÉ')).toHaveLength(1);
  expect(await find(app, target, 'json')).toEqual([]);
  await expect(find(app, target, ' ')).rejects.toThrow('"text" must be');
  await expect(find(app, target, 'x', { cursor: 'x' })).rejects.toThrow('"cursor"');
  await expect(find(app, target, 'x', { states: ['completed'] })).rejects.toThrow(
    'no state "completed"',
  );
});

it('fills its pages from the one partition that is busy, past any offset', async () => {
  const stream = defineStream('orders', { partitions: 4 });
  const app = await start();
  await app.admin.createGroup({ stream, group: 'g' });
  await app.streams.addMany(stream, range(10_500), { key: 'busy' });
  expect(payloadsOf(await browse(app, { stream, group: 'g' }, {}, 1_000))).toEqual(range(10_500));
});

it('follows the end from which a list is read', async () => {
  const app = await start({
    providers: [handler(OnListItem('jobs', { popFrom: 'left' }), () => {})],
  });
  await app.close();
  const api = await start();
  await api.lists.pushMany('jobs', range(20), { pushTo: 'right' });
  expect(payloadsOf(await browse(api, { list: 'jobs' }, {}))).toEqual(range(20));
  expect(payloadsOf(await api.admin.peek({ list: 'jobs' }, { limit: 2 }))).toEqual([0, 1]);
});

it.each(['left', 'right'] as const)(
  'keeps its place in a list that is popped from the %s',
  async (popFrom) => {
    await (
      await start({ providers: [handler(OnListItem('mails', { popFrom }), () => {})] })
    ).close();
    const app = await start();
    const [near, far, pop] =
      popFrom === 'left'
        ? (['lpush', 'rpush', 'lpop'] as const)
        : (['rpush', 'lpush', 'rpop'] as const);
    const target = { list: 'mails' };
    await redis.client[far]('mails', ...range(1_500));
    const after = async (change: () => Promise<unknown>, newestFirst = false) => {
      const options = { state: 'waiting', limit: 25, newestFirst } as const;
      const { messages, cursor } = await app.admin.browse(target, options);
      await change();
      const [next] = payloadsOf((await app.admin.browse(target, { ...options, cursor })).messages);
      return [messages.at(-1)!.payload, next];
    };
    const popping = (count: number) => () => redis.client[pop]('mails', count);

    expect(await after(popping(10))).toEqual([24, 25]);
    expect(await after(popping(10), true)).toEqual([1_475, 1_474]);
    expect(await after(popping(80))).toEqual([44, 100]);
    const both = () =>
      Promise.all([popping(5)(), redis.client[far]('mails', ...range(40).map((n) => 1_500 + n))]);
    expect(await after(both)).toEqual([124, 125]);

    const found: number[] = [];
    for await (const { messages } of app.admin.find(target, '1', { limit: 1_000 })) {
      found.push(...payloadsOf(messages));
      await redis.client[near]('mails', 'a', 'b', 'c');
    }
    expect(found.reverse()).toEqual(range(1_540).filter((n) => n >= 105 && `${n}`.includes('1')));
  },
);

it('skips the handled entries between two that wait behind a key', async () => {
  const fail = ({ key }) => {
    if (key === 'blocked') throw new Error('Not yet');
  };
  const on = OnStreamMessage('orders', { group: 'billing', ordered: true, backoff: 600_000 });
  const app = await start({ providers: [handler(on, fail)] });
  const target = { stream: 'orders', group: 'billing' };
  const block = (n: number) => app.streams.add('orders', { key: 'blocked', n }, { key: 'blocked' });
  await block(0);
  await block(1);
  for (const _ of range(30))
    await Promise.all(range(200).map((n) => app.streams.add('orders', {}, { key: `${n}` })));
  await block(2);
  await untilStats(app, target, { retrying: 1, waiting: 2 });

  for (const newestFirst of [false, true]) {
    await redis.client.config('RESETSTAT');
    const found = await browse(app, target, { state: 'waiting', newestFirst }, 25);
    expect(found.map(({ payload }) => payload.n)).toEqual(newestFirst ? [2, 1] : [1, 2]);
    const scripts = /cmdstat_evalsha:calls=(\d+)/.exec(await redis.client.info('commandstats'))![1];
    expect(Number(scripts)).toBeLessThan(60);
  }
});

it.each([
  ['many milliseconds', (n: number) => `${1 + n}-0`],
  ['one millisecond', (n: number) => `7-${n}`],
])("pages through all that another program's consumer holds, from %s", async (_, idOf) => {
  const ids = range(10_500).map(idOf);
  const app = await start();
  await app.admin.createGroup(billing);
  await addForeign(redis, ids);
  await readAs(redis, 'other', ids.length);
  const idsOf = (messages: any[]) => messages.map(({ id }) => id);

  const options = { state: 'active', newestFirst: true, limit: 10 } as const;
  const { messages, cursor } = await app.admin.browse(billing, options);
  expect(idsOf(messages)).toEqual(ids.slice(-10).reverse());
  await redis.client.xack('orders', 'billing', ...ids.slice(5_000, -5));
  expect(idsOf((await app.admin.browse(billing, { ...options, cursor })).messages)).toEqual(
    ids.slice(4_990, 5_000).reverse(),
  );
  expect(idsOf(await browse(app, billing, { state: 'active' }, 1_000))).toEqual([
    ...ids.slice(0, 5_000),
    ...ids.slice(-5),
  ]);
});

it('lists what waits behind a key apart from the message that runs', async () => {
  const { open, opened } = gate();
  const app = await start({
    providers: [onOrders(() => opened, { ordered: true, concurrency: 5 })],
  });
  for (const n of range(20)) await app.streams.add('orders', n, { key: n % 2 });
  const lanes = 'orders:mq{orders}:group:billing:lanes';
  await until(async () => (await redis.client.hget(lanes, 'behind')) === '18');
  expect(payloadsOf(await browse(app, billing, { state: 'active' }))).toEqual([0, 1]);
  const waiting = range(20).slice(2);
  expect(payloadsOf(await browse(app, billing, {}))).toEqual(waiting);
  expect(payloadsOf(await browse(app, billing, { newestFirst: true }))).toEqual(waiting.reverse());
  open();
});

it('finds a dead letter by the id that tells it from another', async () => {
  const fail = () => Promise.reject(new UnrecoverableError('No'));
  const app = await start({ providers: [handler(OnDelayedMessage('reminders'), fail)] });
  const target = { delayed: 'reminders' };
  for (const dead of [1, 2]) {
    await app.delayed.schedule('reminders', dead, { id: 'order-7', delay: 0 });
    await untilStats(app, target, { dead });
  }
  for (const { id, payload } of await browse(app, target, { state: 'dead' }))
    expect(payloadsOf(await find(app, target, id))).toEqual([payload]);
});

it.each([
  ['ΟΔΟΣ', 'ΟΔΟΣΑ'],
  ['istanbul', 'İSTANBUL'],
])('finds %s in %s', async (text, payload) => {
  const app = await start();
  await app.lists.push('mails', payload);
  expect(payloadsOf(await find(app, { list: 'mails' }, text))).toEqual([payload]);
});

it("pages through another program's long members of one score", async () => {
  const members = range(20).map((n) => 'x'.repeat(2_000) + (100 + n));
  await redis.client.zadd('later', ...members.flatMap((member) => [4e12, member]));
  const all = await browse(await start(), { delayed: 'later' }, { state: 'scheduled' });
  expect(payloadsOf(all)).toEqual(members);
});
