import { describe, expect, it } from '@jest/globals';
import { ConfigurationError, OnListItem, UnrecoverableError } from 'nestjs-redis-mq';
import { gate, handler, range, useApps } from '../support/app.js';
import { blockedClients, callsOf } from '../support/commands.js';
import { useRedis } from '../support/redis.js';
import { untilStats } from '../support/stats.js';
import { until } from '../support/until.js';

const redis = useRedis();
const start = useApps(redis);
const jobs = { list: 'jobs' };

async function collect(options = {}, moduleOptions = {}) {
  const seen: unknown[] = [];
  const providers = [handler(OnListItem('jobs', options), (item) => void seen.push(item))];
  return { seen, app: await start({ providers, options: moduleOptions }) };
}

describe('with redis-cli on the other end', () => {
  it.each([
    ['LPUSH', {}],
    ['RPUSH', { popFrom: 'left' }],
  ])('handles what %s wrote, oldest first, before and after it starts', async (push, options) => {
    await redis.cli(push, 'jobs', 'a', 'b');
    const { seen } = await collect(options);
    await until(() => seen.length === 2);
    await redis.cli(push, 'jobs', 'c', 'd');
    await until(() => seen.length === 4);
    expect(seen).toEqual(['a', 'b', 'c', 'd']);
  });

  it.each([
    ['RPOP', undefined],
    ['LPOP', { pushTo: 'right' as const }],
  ])('writes bare items that %s reads oldest first', async (pop, options) => {
    const { lists } = await start();
    await lists.push('jobs', { n: 1 }, options);
    await lists.pushMany('jobs', ['two', 3], options);
    await lists.push('jobs', 'four', { ...options, codec: 'text' });
    expect(await redis.cli(pop, 'jobs', 9)).toBe('{"n":1}\n"two"\n3\nfour');
  });

  it('keeps the order of sends to both ends in one tick', async () => {
    const { lists } = await start();
    await Promise.all(
      range(5).map((n) => lists.push('jobs', n, { pushTo: n % 2 ? 'right' : 'left' })),
    );
    expect(await redis.client.lrange('jobs', 0, -1)).toEqual(['4', '2', '0', '1', '3']);
  });

  it('puts the prefix before the key, and leaves it out of the context', async () => {
    const sources: string[] = [];
    const providers = [handler(OnListItem('jobs'), (_, ctx) => sources.push(ctx.source))];
    const app = await start({ providers, options: { prefix: 'shop:' } });
    await redis.cli('LPUSH', 'shop:jobs', 'x');
    await app.lists.push('out', 1);
    await until(() => sources.length);
    expect(sources).toEqual(['jobs']);
    expect(await redis.cli('RPOP', 'shop:out')).toBe('1');
  });

  it('retries, dead-letters and redrives one of three equal items alone', async () => {
    const runs: string[] = [];
    let failing: string | undefined;
    const handle = (_, { id }) => {
      runs.push(id);
      if (id === (failing ??= id)) throw new Error('no');
    };
    await redis.cli('LPUSH', 'jobs', 'same', 'same', 'same');
    const options = { attempts: 2, backoff: 0, concurrency: 3 };
    const app = await start({ providers: [handler(OnListItem('jobs', options), handle)] });
    await untilStats(app, jobs, { dead: 1 });
    expect([runs.length, new Set(runs).size]).toEqual([4, 3]);
    expect(await app.admin.deadLetters(jobs)).toMatchObject([{ payload: 'same', attempts: 2 }]);

    failing = 'none';
    expect(await app.admin.redrive(jobs)).toBe(1);
    await untilStats(app, jobs);
    expect(runs.slice(4)).toEqual([runs[0]]);
  });

  it('leaves the backlog of a slow handler in the list', async () => {
    const { open, opened } = gate();
    await redis.cli('LPUSH', 'jobs', ...range(10));
    const app = await start({ providers: [handler(OnListItem('jobs'), () => opened)] });
    await untilStats(app, jobs, { active: 1, waiting: 9 });
    expect(await redis.cli('LLEN', 'jobs')).toBe('9');
    open();
  });

  it('names a key of another type, at the send and at start-up', async () => {
    await redis.cli('SET', 'jobs', 'x');
    await expect((await start()).lists.push('jobs', 1)).rejects.toThrow(/"jobs".*string/);
    await expect(collect()).rejects.toThrow(/"jobs".*string/);
  });
});

describe('several lists', () => {
  it('are read in the order they are named', async () => {
    for (const list of ['low', 'mid', 'high']) await redis.cli('LPUSH', list, ...range(50));
    const seen: string[] = [];
    const handle = (n, ctx) => seen.push(`${ctx.source} ${n}`);
    await start({ providers: [handler(OnListItem(['high', 'mid', 'low']), handle)] });
    await until(() => seen.length === 150);
    expect(seen).toEqual(
      ['high', 'mid', 'low'].flatMap((list) => range(50).map((n) => `${list} ${n}`)),
    );
  });

  it.each([{}, { pollInterval: 10 }])(
    'let an urgent item overtake a prefetched backlog, with %j',
    async (options) => {
      const { open, opened } = gate();
      const seen: unknown[] = [];
      const handle = (item) => (seen.push(item), item === 1_000 ? opened : undefined);
      await redis.client.lpush('normal', ...range(5_000));
      const providers = [handler(OnListItem(['urgent', 'normal'], options), handle)];
      const app = await start({ providers });
      await until(() => seen.length === 1_001);
      expect((await app.admin.stats({ list: 'normal' })).active).toBeGreaterThan(1);

      await redis.cli('LPUSH', 'urgent', 'now');
      await untilStats(app, { list: 'urgent' }, { active: 1 });
      open();
      await until(() => seen.length === 5_001);
      expect(seen).toEqual(range(5_000).toSpliced(1_001, 0, 'now' as any));
    },
  );

  it('share the concurrency of their handler', async () => {
    const { open, opened } = gate();
    let started = 0;
    const on = OnListItem(['urgent', 'normal'], { concurrency: 3 });
    await redis.cli('LPUSH', 'normal', ...range(5));
    const app = await start({ providers: [handler(on, () => (started++, opened))] });
    await until(() => started === 3);
    await redis.cli('LPUSH', 'urgent', ...range(5));
    expect(await app.admin.stats({ list: 'normal' })).toMatchObject({ active: 3, waiting: 2 });
    expect(started).toBe(3);
    open();
    await until(() => started === 10);
  });

  it('keep their own retries and dead letters, which hold up no lower list', async () => {
    const seen: unknown[] = [];
    const handle = (item) => {
      if (item === 'bad') throw new UnrecoverableError('bad');
      if (item === 'flaky') throw new Error('flaky');
      seen.push(item);
    };
    await redis.cli('LPUSH', 'urgent', 'bad', 'flaky');
    await redis.cli('LPUSH', 'normal', 'good');
    const on = OnListItem(['urgent', 'normal'], { backoff: 60_000 });
    const app = await start({ providers: [handler(on, handle)] });
    await untilStats(app, { list: 'urgent' }, { dead: 1, retrying: 1 });
    await untilStats(app, { list: 'normal' });
    expect(seen).toEqual(['good']);
  });

  it.each([[[]], [['a', 'a']], [['a', '']]])('are refused as %j', async (lists) => {
    const providers = [handler(OnListItem(lists), () => {})];
    await expect(start({ providers })).rejects.toThrow(ConfigurationError);
  });
});

describe('an idle handler', () => {
  it('blocks, pops nothing between heartbeats, and is woken by a push', async () => {
    const { seen } = await collect();
    await until(async () => (await blockedClients(redis)) === 1);
    await redis.client.config('RESETSTAT');
    await until(async () => (await callsOf(redis, 'evalsha')) >= 2);
    expect(await callsOf(redis, 'rpop')).toBeLessThanOrEqual(1);

    // Each push would otherwise wait for the block to time out, and the test with it.
    for (const n of range(30)) {
      await until(async () => (await blockedClients(redis)) === 1, { interval: 1 });
      await redis.client.lpush('jobs', n);
      await until(() => seen.includes(n), { interval: 1 });
    }
    expect(seen).toEqual(range(30));
  });

  it('does not spin on a backlog while all its slots are busy', async () => {
    const { open, opened } = gate();
    const app = await start({ providers: [handler(OnListItem('jobs'), () => opened)] });
    await redis.cli('LPUSH', 'jobs', 1, 2, 3);
    await untilStats(app, jobs, { active: 1, waiting: 2 });
    await redis.client.config('RESETSTAT');
    await until(async () => (await callsOf(redis, 'evalsha')) >= 1);
    expect([await callsOf(redis, 'rpop'), await callsOf(redis, 'blmove')]).toEqual([0, 0]);
    open();
  });

  it('polls at its interval where blocking commands are forbidden', async () => {
    await redis.cli('ACL', 'SETUSER', 'proxied', 'on', '>pw', '~*', '&*', '+@all', '-@blocking');
    const connection = redis.url.replace('//', '//proxied:pw@');
    await redis.client.config('RESETSTAT');
    const startedAt = performance.now();
    const { seen, app } = await collect({ pollInterval: 50 }, { connection });
    await until(async () => (await callsOf(redis, 'rpop')) >= 6);
    const polls = await callsOf(redis, 'rpop');
    expect(polls).toBeLessThanOrEqual(3 + (performance.now() - startedAt) / 49);

    await redis.cli('LPUSH', 'jobs', 'x');
    await until(() => seen.length);
    expect(await redis.client.acl('LOG')).toEqual([]);
    expect(app.events.filter((event) => event.type === 'fault')).toEqual([]);
  });
});

describe('round trips', () => {
  it('are shared by the sends of one tick, and by the items of a backlog', async () => {
    const { lists } = await start();
    await redis.client.config('RESETSTAT');
    await Promise.all(range(5_000).map((n) => lists.push('jobs', n)));
    expect(await callsOf(redis, 'lpush')).toBeLessThan(50);

    const { seen, app } = await collect();
    await untilStats(app, jobs);
    expect(seen).toEqual(range(5_000));
    expect(await callsOf(redis, 'rpop')).toBeLessThan(500);
  });

  it('store nothing for an empty pushMany', async () => {
    await (await start()).lists.pushMany('jobs', []);
    expect(await redis.client.keys('jobs*')).toEqual([]);
  });
});
