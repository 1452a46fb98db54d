import { expect, it } from '@jest/globals';
import { range, type StartApp } from '../support/app.js';
import { steered, untilState, working } from '../support/jobs.js';
import { untilStats } from '../support/stats.js';
import { until } from '../support/until.js';

const target = { job: 'work' };
const pause = () => new Promise((resolve) => setTimeout(resolve, 1));

/** `globalConcurrency` and `perKey`. */
export function jobLimitsContract(start: StartApp): void {
  const twice = async (...setup: Parameters<typeof working>) =>
    [await start(working(...setup)), await start(working(...setup))] as const;

  it('shares globalConcurrency among workers, and hands each free slot on', async () => {
    const { handle, run, runs } = steered();
    const [app] = await twice(handle, { concurrency: 2, globalConcurrency: 3, backoff: 600_000 });
    await app.jobs.addMany('work', range(6));
    await run(2);
    await untilStats(app, target, { waiting: 3, active: 3 });
    (await run(0)).end();
    (await run(1)).end(new Error('Later'));
    await run(4);
    await untilStats(app, target, { waiting: 1, active: 3, retrying: 1 });
    for (const n of [2, 3, 4, 5]) (await run(n)).end();
    expect(runs).toHaveLength(6);
  });

  it('leaves the jobs of a key at its limit where they are, and runs all others', async () => {
    const { handle, run, runs } = steered();
    const held = (payload, ctx) =>
      String(payload).startsWith('noisy') ? handle(payload, ctx) : payload;
    const [app] = await twice(held, { concurrency: 5, perKey: { concurrency: 2 } });
    await app.jobs.addMany('work', ['noisy 0', 'noisy 1', 'noisy 2'], {
      key: 'noisy',
      priority: 1,
    });
    await run(1);
    await app.jobs.add('work', 'noisy, last', { key: 'noisy', priority: 2 });
    await app.jobs.add('work', 'noisy, urgent', { key: 'noisy' });
    await app.jobs.addMany('work', range(50), { key: 'quiet', priority: 5 });
    await app.jobs.addMany('work', range(50));
    await untilStats(app, target, { waiting: 3, active: 2 });
    expect(await app.admin.busiestKeys(target)).toEqual([{ key: 'noisy', waiting: 3 }]);
    for (const n of range(3)) {
      (await run(n)).end();
      await run(n + 2);
    }
    for (const n of [3, 4]) (await run(n)).end();
    expect(runs.slice(2).map(({ payload }) => payload)).toEqual([
      'noisy, urgent',
      'noisy 2',
      'noisy, last',
    ]);
  });

  it('uses a higher limit for a key while a worker with the old one runs a long job', async () => {
    const { handle, run, runs } = steered();
    const app = await start(working(handle, { concurrency: 10, perKey: { concurrency: 1 } }));
    await app.jobs.addMany('work', range(8), { key: 'acme' });
    await run(0);
    await start(working(handle, { concurrency: 10, perKey: { concurrency: 5 } }));
    await run(4);
    await untilStats(app, target, { waiting: 3, active: 5 });
    await start(working(handle, { concurrency: 10 }));
    await run(7);
    for (const { end } of runs) end();
    await untilStats(app, target);
  });

  it('holds every limit through retries, cancels and mixed priorities', async () => {
    const running = new Map<string, number>();
    const most = new Map<string, number>();
    const count = (name: string, by: number) => {
      running.set(name, (running.get(name) ?? 0) + by);
      most.set(name, Math.max(most.get(name) ?? 0, running.get(name)!));
    };
    async function handle(n: number, { attempt }) {
      for (const name of ['all', `key ${n % 4}`]) count(name, 1);
      await pause();
      for (const name of ['all', `key ${n % 4}`]) count(name, -1);
      if (n % 3 === 0 && attempt < 3) throw new Error('Again');
    }
    const options = {
      concurrency: 10,
      backoff: 0,
      globalConcurrency: 5,
      perKey: { concurrency: 2 },
    };
    const [app] = await twice(handle, options);
    const added = await Promise.all(
      range(200).map((n) => app.jobs.add('work', n, { key: n % 4, priority: n % 7 })),
    );
    await Promise.all(
      added.filter((_, n) => n % 11 === 0).map(({ id }) => app.jobs.cancel('work', id)),
    );
    await untilStats(app, target);
    expect(most.get('all')).toBe(5);
    expect(Math.max(...range(4).map((key) => most.get(`key ${key}`)!))).toBe(2);
  });

  it('lets a retry wait for a slot of its key, with its attempts', async () => {
    const { handle, run } = steered();
    const app = await start(
      working(handle, { concurrency: 5, backoff: 200, perKey: { concurrency: 1 } }),
    );
    const [first] = await app.jobs.addMany('work', [1, 2, 3], { key: 'k' });
    (await run(0)).end(new Error('Again'));
    await run(1);
    expect(await untilState(app, first!.id, 'waiting')).toMatchObject({
      attempts: 1,
      error: 'Again',
    });
    (await run(1)).end();
    expect([(await run(2)).payload, (await run(2)).ctx.attempt]).toEqual([1, 2]);
    for (const n of [2, 3]) (await run(n)).end();
    await untilStats(app, target);
  });

  it('limits the rate of each key, and wakes it when it may go on', async () => {
    const [app] = await twice(() => {}, {
      concurrency: 5,
      perKey: { rateLimit: { max: 2, per: 150 } },
    });
    const startsOf = async (key: string, count: number) => {
      const added = await app.jobs.addMany('work', range(count), { key });
      const jobs = await Promise.all(added.map(({ id }) => untilState(app, id, 'completed')));
      return jobs.map((job) => job.startedAt!.getTime());
    };
    for (const starts of await Promise.all([startsOf('a', 7), startsOf('b', 4)])) {
      for (const [n, at] of starts.slice(2).entries())
        expect(at - starts[n]!).toBeGreaterThanOrEqual(149);
    }
  });

  it('runs other keys while one waits for its rate limit, which outlives its jobs', async () => {
    const app = await start(working(() => {}, { perKey: { rateLimit: { max: 1, per: 600_000 } } }));
    await app.jobs.result('work', (await app.jobs.add('work', 1, { key: 'a' })).id);
    await app.jobs.addMany('work', range(3), { key: 'a' });
    await Promise.all(range(20).map((key) => app.jobs.add('work', 1, { key })));
    await untilStats(app, target, { waiting: 3 });
  });

  it("goes on with a key's other jobs when its most urgent is cancelled", async () => {
    const seen: unknown[] = [];
    const app = await start(
      working((n) => void seen.push(n), { perKey: { rateLimit: { max: 1, per: 400 } } }),
    );
    const added = await Promise.all(
      range(3).map((n) => app.jobs.add('work', n, { key: 'k', priority: n })),
    );
    await until(() => seen.length > 0);
    await app.jobs.cancel('work', added[1]!.id);
    await untilState(app, added[2]!.id, 'completed');
  });

  it('wakes a key that waits under a limit which has since been raised', async () => {
    const old = await start(working(() => {}, { perKey: { rateLimit: { max: 1, per: 600_000 } } }));
    await old.jobs.addMany('work', range(5), { key: 'k' });
    await untilStats(old, target, { waiting: 4 });
    await old.close();
    await untilStats(
      await start(working(() => {}, { perKey: { rateLimit: { max: 9, per: 600_000 } } })),
      target,
    );
  });

  it('lets keys take turns among their retries', async () => {
    const failing = await start(
      working(() => Promise.reject(new Error('Down')), { backoff: () => 1_500, concurrency: 50 }),
    );
    await failing.jobs.addMany('work', range(200), { key: 'noisy' });
    await until(() => failing.events.filter(({ type }) => type === 'retried').length >= 200);
    const { id } = await failing.jobs.add('work', 'quiet', { key: 'quiet' });
    const { dueAt } = await untilState(failing, id, 'retrying');
    await failing.close();
    await until(() => Date.now() > dueAt!.getTime());
    const seen: unknown[] = [];
    await start(working((payload) => void seen.push(payload)));
    await until(() => seen.includes('quiet'));
    expect(seen.indexOf('quiet')).toBeLessThan(3);
  });

  it('tells which keys have the most waiting', async () => {
    const app = await start();
    await Promise.all(range(1_200).map((n) => app.jobs.add('work', n, { key: `tenant ${n}` })));
    for (const priority of range(3))
      await app.jobs.addMany('work', range(2), { key: 'z', priority });
    await app.jobs.addMany('work', range(3), { key: 'a:b' });
    await app.jobs.addMany('work', range(9));
    await app.jobs.addMany('work', range(9), { key: 'later', delay: 600_000 });
    expect(await app.admin.busiestKeys(target, { limit: 2 })).toEqual([
      { key: 'z', waiting: 6 },
      { key: 'a:b', waiting: 3 },
    ]);
  });
}
