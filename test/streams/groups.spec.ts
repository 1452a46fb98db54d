import { describe, expect, it } from '@jest/globals';
import { gate, range, useApps } from '../support/app.js';
import { useRedis } from '../support/redis.js';
import { untilStats } from '../support/stats.js';
import { addForeign, billing, onOrders, readAs } from '../support/streams.js';
import { until } from '../support/until.js';

const redis = useRedis();
const start = useApps(redis);

const audit = { stream: 'orders', group: 'audit' };
const pending = async () =>
  (await redis.client.xpending('orders', 'billing', '-', '+', 1e4)) as any[];

describe('where a group starts', () => {
  it.each([
    [undefined, ['1000-0', '2000-0', '2000-1', '3000-0']],
    ['latest', ['3000-0']],
    ['2000-0', ['2000-1', '3000-0']],
    [new Date(2_000), ['2000-0', '2000-1', '3000-0']],
    [new Date(0), ['1000-0', '2000-0', '2000-1', '3000-0']],
  ])('from %j', async (from, expected) => {
    await addForeign(redis, ['1000-0', '2000-0', '2000-1']);
    const seen: string[] = [];
    await start({ providers: [onOrders(({ id }) => seen.push(id), { from })] });
    await redis.cli('XADD', 'orders', '3000-0', 'id', '3000-0');
    await until(() => seen.includes('3000-0'));
    expect(seen).toEqual(expected);
  });

  it('is fixed when the group is created, so a restart skips nothing', async () => {
    const seen: string[] = [];
    const providers = [onOrders(({ id }) => seen.push(id), { from: 'latest' })];
    await (await start({ providers })).close();
    await addForeign(redis, ['1-0']);
    await untilStats(await start({ providers }), billing);
    expect(seen).toEqual(['1-0']);
  });

  it('is made again when its stream is deleted under it', async () => {
    const seen: unknown[] = [];
    const app = await start({ providers: [onOrders((n) => seen.push(n), { from: 'latest' })] });
    await app.streams.add('orders', 'before');
    await untilStats(app, billing);
    await redis.cli('DEL', 'orders');
    await app.streams.add('orders', 'after');
    await until(() => seen.length === 2);
    expect(seen).toEqual(['before', 'after']);
  });
});

describe('two groups', () => {
  it('do not wait for each other', async () => {
    const { open, opened } = gate();
    const seen: number[] = [];
    const app = await start({
      providers: [onOrders(() => opened), onOrders((n) => seen.push(n), { group: 'audit' })],
    });
    await app.streams.addMany('orders', range(20));
    await untilStats(app, audit);
    await untilStats(app, billing, { active: 1, waiting: 19 });
    expect(seen).toEqual(range(20));
    open();
  });

  it('keep their retries, dead letters and redrives to themselves', async () => {
    const runs = { billing: 0, audit: 0 };
    const fail = () => {
      if (++runs.billing <= 3) throw new Error('no');
    };
    const app = await start({
      providers: [
        onOrders(fail, { attempts: 3, backoff: 0 }),
        onOrders(() => runs.audit++, { group: 'audit' }),
      ],
    });
    await app.streams.add('orders', 1);
    await untilStats(app, billing, { dead: 1 });
    expect(await app.admin.redrive(audit)).toBe(0);
    expect(await app.admin.redrive(billing)).toBe(1);
    await untilStats(app, billing);
    await untilStats(app, audit);
    expect(runs).toEqual({ billing: 4, audit: 1 });
    expect(await redis.client.xlen('orders')).toBe(1);
  });
});

describe('atMostOnce', () => {
  it('has nothing pending while it runs, and fetches no more than it can start', async () => {
    const { open, opened } = gate();
    const seen: number[] = [];
    const handle = (n) => (seen.push(n), n === 50 && opened);
    const app = await start({ providers: [onOrders(handle, { atMostOnce: true })] });
    await app.streams.addMany('orders', range(100));
    await until(() => seen.length === 51);
    expect(await pending()).toEqual([]);
    expect(await app.admin.stats(billing)).toMatchObject({ waiting: 49, active: 0 });
    open();
  });

  it('dead-letters a failure at once, and can redrive it', async () => {
    let runs = 0;
    const handle = () => {
      if (++runs === 1) throw new Error('no');
    };
    const app = await start({ providers: [onOrders(handle, { atMostOnce: true })] });
    await app.streams.add('orders', 7);
    await untilStats(app, billing, { dead: 1 });
    expect(await app.admin.deadLetters(billing)).toMatchObject([{ payload: 7, attempts: 1 }]);
    await app.admin.redrive(billing);
    await untilStats(app, billing);
    expect(runs).toBe(2);
  });
});

describe('consumers', () => {
  it('of other programs lose their entries after a lease, and are then removed', async () => {
    await addForeign(redis, ['1-0', '2-0']);
    await redis.cli('XGROUP', 'CREATE', 'orders', 'billing', '0');
    await redis.cli('XREADGROUP', 'GROUP', 'billing', 'spring', 'STREAMS', 'orders', '>');
    const runs: unknown[] = [];
    const handle = ({ id }, { attempt }) => runs.push([id, attempt]);
    const app = await start({ providers: [onOrders(handle, { lease: 200 })] });
    await untilStats(app, billing);
    expect(runs).toEqual([
      ['1-0', 2],
      ['2-0', 2],
    ]);
    await until(async () => (await app.admin.consumers(billing)).every((c) => c.name !== 'spring'));
  });

  it('of other programs keep their entries within a lease', async () => {
    await addForeign(redis, ['1-0', '2-0']);
    await redis.client.xgroup('CREATE', 'orders', 'billing', '0');
    await readAs(redis, 'spring', 1);
    const app = await start({ providers: [onOrders(() => {})] });
    await untilStats(app, billing, { active: 1 });
    expect(await pending()).toMatchObject([['1-0', 'spring', expect.anything(), 1]]);
  });

  it('leave the group at shutdown', async () => {
    const worker = await start({ providers: [onOrders(() => {})] });
    await worker.streams.add('orders', 1);
    await untilStats(worker, billing);
    expect(await worker.admin.consumers(billing)).toHaveLength(1);
    await worker.close();
    expect(await redis.client.xinfo('CONSUMERS', 'orders', 'billing')).toEqual([]);
  });

  it('keep a message for several leases while its handler runs', async () => {
    const { open, opened } = gate();
    const lease = 600;
    let runs = 0;
    const providers = [onOrders(() => (runs++, opened), { lease, concurrency: 2 })];
    const [app] = await Promise.all([start({ providers }), start({ providers })]);
    await app.streams.add('orders', 1);
    await until(() => runs === 1);
    const startedAt = performance.now();
    // Other programs judge by the idle time that Redis shows, so that is renewed too.
    await until(
      async () => performance.now() - startedAt > 2.5 * lease && (await pending())[0][2] < lease,
    );
    expect((await pending())[0][3]).toBe(1);
    open();
    await untilStats(app, billing);
    expect(runs).toBe(1);
  });
});

describe('an entry trimmed by a raw MAXLEN', () => {
  it('while another program holds it is reported, and its neighbours run', async () => {
    await addForeign(redis, ['1-0', '2-0', '3-0']);
    await redis.client.xgroup('CREATE', 'orders', 'billing', '0');
    await readAs(redis, 'spring', 3);
    await redis.cli('XTRIM', 'orders', 'MAXLEN', 1);
    const seen: string[] = [];
    const app = await start({ providers: [onOrders(({ id }) => seen.push(id), { lease: 200 })] });
    await untilStats(app, billing);
    expect(seen).toEqual(['3-0']);
    const drops = app.events.filter((event) => event.type === 'dropped');
    expect(drops.map(({ reason }) => reason)).toContain('trimmed');
    expect(drops.reduce((sum, { count }) => sum + count, 0)).toBe(2);
  });

  it.each([
    ['retried', { attempts: 2, backoff: 0 }],
    ['dead-lettered', { attempts: 1 }],
  ])('while it runs, and is then to be %s, leaves nothing pending', async (_, options) => {
    const handle = async () => {
      await redis.client.xtrim('orders', 'MAXLEN', 0);
      throw new Error('no');
    };
    const app = await start({ providers: [onOrders(handle, options)] });
    await app.streams.add('orders', 7);
    await until(() =>
      app.events.some(({ type }) => type === 'dropped' || type === 'dead-lettered'),
    );
    const isKept = options.attempts === 1;
    await untilStats(app, billing, { dead: Number(isKept) });
    expect((await app.admin.deadLetters(billing)).map((l) => l.payload)).toEqual(isKept ? [7] : []);
  });
});

describe('prefetch', () => {
  it('gives a slow handler only what it runs', async () => {
    const { open, opened } = gate();
    const app = await start({ providers: [onOrders(() => opened, { concurrency: 3 })] });
    await app.streams.addMany('orders', range(1_000));
    await untilStats(app, billing, { active: 3, waiting: 997 });
    open();
  });

  it('is released by a fast handler that has become stuck', async () => {
    const { open, opened } = gate();
    await (await start()).streams.addMany('orders', range(3_000));
    let held = 0;
    const handle = (n) => n === 500 && pending().then((all) => ((held = all.length), opened));
    const app = await start({ providers: [onOrders(handle)] });
    await untilStats(app, billing, { active: 1, waiting: 2_499 });
    expect(held).toBeGreaterThan(1);
    open();
  });

  it('holds few messages when they are large', async () => {
    const { streams } = await start();
    const large = Buffer.alloc(1024 * 1024);
    await streams.addMany(
      'orders',
      range(80).map(() => large),
    );
    const counts: Promise<unknown[]>[] = [];
    const handle = () => void counts.push(pending());
    await untilStats(await start({ providers: [onOrders(handle)] }), billing);
    const held = (await Promise.all(counts)).map((entries) => entries.length);
    expect(held).toHaveLength(80);
    expect(Math.max(...held)).toBeLessThanOrEqual(32);
  });
});
