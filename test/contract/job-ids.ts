import { expect, it } from '@jest/globals';
import { UnrecoverableError } from 'nestjs-redis-mq';
import { range, type StartApp } from '../support/app.js';
import { payloadsIn, steered, untilState, working } from '../support/jobs.js';
import { untilStats } from '../support/stats.js';

const target = { job: 'work' };
const replace = { id: 'a', ifPending: 'replace' } as const;

/** Ids that the sender chooses. */
export function jobIdsContract(start: StartApp): void {
  it('lets one of racing adds win', async () => {
    const apps = [await start(), await start()];
    const adds = await Promise.all(
      range(20).map((n) => apps[n % 2]!.jobs.add('work', n, { id: 7 })),
    );
    const winner = adds.findIndex(({ added }) => added);
    expect(adds).toEqual(range(20).map((n) => ({ id: '7', added: n === winner })));
    expect(await payloadsIn(apps[0]!, 'waiting')).toEqual([winner]);
  });

  it.each(['a b', 'line\nfeed', '你好 {x}', '__proto__', '!', '1798721952123456-1000', '9:a>'])(
    'takes %p as an id and a key',
    async (id) => {
      const app = await start(working((_, ctx) => ctx.id));
      expect(await app.jobs.add('work', 1, { id, key: id })).toEqual({ id, added: true });
      expect(await app.jobs.result('work', id)).toBe(id);
      expect(await app.jobs.get('work', id)).toMatchObject({ id, key: id });
    },
  );

  it('keeps an id while its job runs or retries, and frees it at the end', async () => {
    const { handle, run } = steered();
    const app = await start(working(handle, { backoff: 50 }));
    const add = async (payload) => (await app.jobs.add('work', payload, { id: 'a' })).added;
    await add('first');
    await run(0);
    expect(await add('no')).toBe(false);
    (await run(0)).end(new Error('Again'));
    expect(await add('no')).toBe(false);
    const result = app.jobs.result('work', 'a');
    (await run(1)).end('one');
    await untilState(app, 'a', 'completed');
    expect(await add('second')).toBe(true);
    const second = await run(2);
    expect([second.payload, second.ctx.attempt]).toEqual(['second', 1]);
    expect(second.ctx.idempotencyKey).not.toBe((await run(1)).ctx.idempotencyKey);
    second.end('two');
    expect([await result, await app.jobs.result('work', 'a')]).toEqual(['one', 'two']);
    expect(await payloadsIn(app, 'completed')).toEqual(['second', 'first']);
  });

  it('keeps the dead letters of an id that is used again, and redrives one behind the running job', async () => {
    const { handle, run, runs } = steered();
    const app = await start(working(handle, { concurrency: 5 }));
    for (const n of range(2)) {
      await app.jobs.add('work', n, { id: 'a' });
      (await run(n)).end(new UnrecoverableError('No'));
      await untilStats(app, target, { dead: n + 1 });
    }
    await app.jobs.add('work', 2, { id: 'a' });
    await run(2);
    const letters = await app.admin.deadLetters(target);
    expect(letters.map((letter) => letter.payload)).toEqual([0, 1]);
    await app.admin.redrive(target, [letters[0]!.id]);
    await app.jobs.add('work', 'other');
    (await run(3)).end();
    await untilStats(app, target, { waiting: 1, active: 1, dead: 1 });
    (await run(2)).end();
    await run(4);
    expect(await app.jobs.get('work', 'a')).toMatchObject({ state: 'active', payload: 0 });
    (await run(4)).end();
    expect(runs.map((each) => each.payload)).toEqual([0, 1, 2, 'other', 0]);
  });

  it('replaces the payload, time and priority of a job that waits, and its waiters follow', async () => {
    const app = await start();
    await app.jobs.add('work', 1, { ...replace, delay: 600_000 });
    const result = app.jobs.result('work', 'a');
    await app.jobs.get('work', 'a');
    await app.jobs.add('work', 2, { ...replace, key: 'k' });
    expect(await app.jobs.add('work', 3, { ...replace, priority: 4 })).toEqual({
      id: 'a',
      added: true,
    });
    expect(await app.jobs.get('work', 'a')).toMatchObject({
      state: 'waiting',
      payload: 3,
      priority: 4,
    });
    await untilStats(app, target, { waiting: 1 });
    await start(working((n) => n));
    expect(await result).toBe(3);
    expect(await payloadsIn(app, 'completed')).toEqual([3]);
  });

  it.each([
    ['completes', 'old', 'completed'],
    ['fails', new Error('Again'), undefined],
    ['dies', new UnrecoverableError('No'), 'dead'],
  ] as const)(
    'runs the last payload once, after a running job that %s',
    async (_, outcome, state) => {
      const { handle, run, runs } = steered();
      const app = await start(working(handle, { concurrency: 5, backoff: 0 }));
      await start(working(handle, { concurrency: 5, backoff: 0 }));
      await app.jobs.add('work', 0, replace);
      const first = await run(0);
      for (const n of [1, 2, 3]) await app.jobs.add('work', n, replace);
      const result = app.jobs.result('work', 'a');
      await app.jobs.add('work', 'other');
      (await run(1)).end();
      await untilStats(app, target, { waiting: 1, active: 1 });
      first.end(outcome);
      (await run(2)).end('new');
      expect(await result).toBe('new');
      await untilStats(app, target, { dead: state === 'dead' ? 1 : 0 });
      expect(runs.map(({ payload }) => payload)).toEqual([0, 'other', 3]);
      if (state) expect(await payloadsIn(app, state)).toContain(0);
    },
  );

  it('replaces a job by the id that the library gave it', async () => {
    const { handle, run, runs } = steered();
    const app = await start(working(handle, { concurrency: 5 }));
    const { id } = await app.jobs.add('work', 'old');
    await run(0);
    expect(await app.jobs.add('work', 'no', { id })).toEqual({ id, added: false });
    await app.jobs.add('work', 'new', { id, ifPending: 'replace' });
    await untilStats(app, target, { waiting: 1, active: 1 });
    (await run(0)).end();
    (await run(1)).end('done');
    expect(await app.jobs.result('work', id)).toBe('done');
    expect(runs.map(({ payload }) => payload)).toEqual(['old', 'new']);
  });

  it('finds a job by the id that the library gave it, once a later job of that id is cleared', async () => {
    const app = await start();
    const { id } = await app.jobs.add('work', 'old');
    await app.jobs.cancel('work', id);
    await app.jobs.add('work', 'new', { id });
    await app.admin.clear(target);
    expect(await app.jobs.get('work', id)).toMatchObject({ payload: 'old', state: 'cancelled' });
  });

  it('starts afresh when it replaces a job that is retrying', async () => {
    const { handle, run } = steered();
    const app = await start(working(handle, { backoff: 600_000 }));
    await app.jobs.add('work', 'old', replace);
    await (await run(0)).ctx.progress(1);
    (await run(0)).end(new Error('Again'));
    await untilState(app, 'a', 'retrying');
    await app.jobs.add('work', 'new', replace);
    const { payload, ctx, end } = await run(1);
    expect([payload, ctx.attempt, ctx.lastProgress]).toEqual(['new', 1, undefined]);
    end();
    await untilStats(app, target);
  });
}
