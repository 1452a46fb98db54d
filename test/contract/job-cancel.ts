import { expect, it } from '@jest/globals';
import { JobCancelledError, PostponeError, UnrecoverableError } from 'nestjs-redis-mq';
import { gate, range, type StartApp } from '../support/app.js';
import { payloadsIn, steered, untilState, working } from '../support/jobs.js';
import { untilStats } from '../support/stats.js';
import { until } from '../support/until.js';

const target = { job: 'work' };

/** Cancelling, in every state. */
export function jobCancelContract(start: StartApp): void {
  it.each([{}, { delay: 600_000 }, { key: 'k', priority: 2, ttl: 600_000, id: 'a' }])(
    'ends a job added with %p, once',
    async (options) => {
      const app = await start();
      const { id } = await app.jobs.add('work', 1, options);
      const result = app.jobs.result('work', id).catch((error) => error.job);
      expect([await app.jobs.cancel('work', id), await app.jobs.cancel('work', id)]).toEqual([
        true,
        false,
      ]);
      expect(await result).toMatchObject({ state: 'cancelled', attempts: 0 });
      expect(await app.jobs.cancel('work', 'unknown')).toBe(false);
      await untilStats(app, target);
    },
  );

  it('comes after an add that was not awaited', async () => {
    const app = await start();
    const adding = app.jobs.add('work', 1, { id: 'a' });
    expect(await app.jobs.cancel('work', 'a')).toBe(true);
    await adding;
  });

  it.each([{}, { rateLimit: { max: 201, per: 300 } }])(
    'never starts those next in line for a fast handler with %p',
    async (options) => {
      const { open, opened } = gate();
      const seen: number[] = [];
      const [app] = [
        await start(),
        await start(working((n) => (seen.push(n), n === 200 ? opened : n), options)),
      ];
      const added = await app.jobs.addMany('work', range(212));
      await until(() => seen.length === 201);
      await Promise.all(added.slice(201, 211).map(({ id }) => app.jobs.cancel('work', id)));
      open();
      await untilStats(app, target);
      expect(seen).toEqual([...range(201), 211]);
    },
  );

  it.each([
    [new Error('Aborted'), 'cancelled'],
    [new UnrecoverableError('Aborted'), 'cancelled'],
    [new PostponeError(0), 'cancelled'],
    ['all the same', 'completed'],
  ] as const)('aborts a running job, which on %p is %s', async (outcome, state) => {
    const { handle, run, runs } = steered();
    const [app, worker] = [await start(), await start(working(handle, { backoff: 0 }))];
    const { id } = await app.jobs.add('work', 1);
    const { ctx, end } = await run(0);
    expect(await app.jobs.cancel('work', id)).toBe(true);
    await until(() => ctx.signal.aborted);
    expect(ctx.signal.reason).toBeInstanceOf(JobCancelledError);
    expect(await app.jobs.get('work', id)).toMatchObject({ state: 'active' });
    end(outcome);
    const attempts = outcome instanceof PostponeError ? 0 : 1;
    expect(await untilState(app, id, state)).toMatchObject({ attempts, error: undefined });
    await untilStats(app, target);
    await until(() =>
      worker.events.some(({ type }) => type === (state === 'completed' ? 'handled' : 'dropped')),
    );
    expect([runs.length, worker.logs]).toEqual([1, []]);
  });

  it('ends a job that is retrying, and one that its worker gives up at shutdown', async () => {
    const { handle, run } = steered();
    const app = await start();
    const worker = await start({
      ...working(handle, { backoff: 600_000 }),
      options: { shutdownTimeout: 200 },
    });
    const [retrying, running] = await app.jobs.addMany('work', [1, 2]);
    (await run(0)).end(new Error('Again'));
    await run(1);
    await untilState(app, retrying!.id, 'retrying');
    for (const { id } of [retrying!, running!])
      expect(await app.jobs.cancel('work', id)).toBe(true);
    await worker.close();
    expect(await payloadsIn(app, 'cancelled')).toEqual([2, 1]);
    await untilStats(app, target);
  });

  it('ends a running job together with the one that was to follow it', async () => {
    const { handle, run, runs } = steered();
    const app = await start(working(handle, { concurrency: 5 }));
    await app.jobs.add('work', 1, { id: 'a' });
    const { ctx, end } = await run(0);
    await app.jobs.add('work', 2, { id: 'a', ifPending: 'replace' });
    await app.jobs.cancel('work', 'a');
    await until(() => ctx.signal.aborted);
    end(ctx.signal.reason);
    await untilStats(app, target);
    expect(new Set(await payloadsIn(app, 'cancelled'))).toEqual(new Set([1, 2]));
    expect(runs).toHaveLength(1);
  });
}
