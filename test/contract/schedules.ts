import { expect, it } from '@jest/globals';
import { defineJob, OnDeadLetter, UnrecoverableError } from 'nestjs-redis-mq';
import { z } from 'zod';
import { handler, range, type StartApp } from '../support/app.js';
import { steered, working } from '../support/jobs.js';
import { declaring, disabling, stepsOf, YEARLY } from '../support/schedules.js';
import { until } from '../support/until.js';

const allow = { overlap: 'allow' } as const;
const skips = (app, reason: string): number =>
  app.events.reduce((sum, event) => sum + (event.reason === reason ? event.count : 0), 0);

/** `@OnSchedule` and `JobScheduler`. */
export function scheduleContract(start: StartApp): void {
  it('makes each occurrence once among replicas, and never early', async () => {
    const due: number[] = [];
    const early: number[] = [];
    const note = ({ dueAt }) => Date.now() < dueAt && early.push(dueAt);
    await Promise.all(range(3).map(() => start(declaring({ every: 50 }, due, allow, note))));
    await until(() => due.length >= 5);
    const steady = Date.now();
    await until(() => due.filter((time) => time > steady).length >= 10);
    expect(new Set(due).size).toBe(due.length);
    await until(() => stepsOf(due.filter((time) => time > steady)).every((step) => step === 50));
    expect(due.filter((time) => time % 50 !== 0)).toEqual([]);
    expect(early).toEqual([]);
  });

  it('makes a job of an occurrence, with retries, progress and a result', async () => {
    const due: number[] = [];
    const app = await start(
      declaring(YEARLY, due, { backoff: 0 }, async (_, ctx) => {
        await ctx.progress(ctx.attempt);
        if (ctx.attempt === 1) throw new Error('Again');
        return ctx.schedule.id;
      }),
    );
    const { id, added } = await app.scheduler.trigger('tick');
    expect([added, await app.jobs.result('tick', id)]).toEqual([true, 'tick']);
    const dueAt = new Date(due[0]!);
    expect(due).toEqual([due[0], due[0]]);
    const job = await app.jobs.get('tick', id);
    expect(job).toMatchObject({ schedule: 'tick', attempts: 2, progress: 2, dueAt });
    expect(await app.scheduler.get('tick')).toMatchObject({
      declared: true,
      cron: YEARLY,
      timeZone: 'UTC',
      nextAt: new Date(Date.UTC(dueAt.getUTCFullYear() + 1, 0)),
      overdueBy: 0,
      lastRun: { id, state: 'completed', dueAt },
    });
  });

  it('skips and counts occurrences while the last is unfinished, and goes on however that ends', async () => {
    const { handle, run, runs } = steered();
    const app = await start(declaring({ every: 30 }, [], { concurrency: 5 }, handle));
    const first = await run(0);
    await until(() => skips(app, 'overlap') >= 3);
    expect(await app.scheduler.trigger('tick')).toEqual({ id: first.ctx.id, added: false });
    expect((await app.scheduler.get('tick'))!.skipped).toBeGreaterThanOrEqual(3);
    expect(app.logs.join()).toContain('"tick" skipped 1 occurrence: the last run is unfinished');
    expect(runs).toHaveLength(1);

    first.end(new UnrecoverableError('Broken'));
    const second = await run(1);
    expect((await app.scheduler.get('tick'))!.lastRun!.state).toBe('dead');
    await app.jobs.cancel('tick', second.ctx.id);
    await until(() => second.ctx.signal.aborted);
    second.end(second.ctx.signal.reason);
    await run(2);
    await app.admin.pause({ schedule: 'tick' });

    // A redriven occurrence waits for the one that runs.
    await app.admin.redrive({ job: 'tick' }, [first.ctx.id]);
    expect(await app.admin.stats({ job: 'tick' })).toMatchObject({ active: 1, waiting: 1 });
    (await run(2)).end();
    expect((await run(3)).ctx.id).toBe(first.ctx.id);
    (await run(3)).end();
    await app.jobs.result('tick', first.ctx.id);
  });

  it("runs occurrences side by side under overlap: 'allow'", async () => {
    const { handle, run, runs } = steered();
    const app = await start(declaring({ every: 30 }, [], allow, handle));
    await run(2);
    await app.admin.pause({ schedule: 'tick' });
    expect(new Set(runs.map(({ ctx }) => ctx.id)).size).toBe(runs.length);
    await until(async () => {
      for (const each of runs) each.end();
      const { waiting, active } = await app.admin.stats({ job: 'tick' });
      return waiting + active === 0;
    });
  });

  it('makes no instant twice while two versions run, and keeps the one that stays', async () => {
    const due: number[] = [];
    const old = await start(declaring({ every: 40 }, due, allow));
    const next = await start(declaring({ every: 60 }, due, allow));
    expect((await old.scheduler.get('tick'))!.every).toBe(60);
    const both = Date.now();
    await until(() => due.filter((time) => time > both).length >= 12);
    await until(() => new Set(due.filter((t) => t > both).map((t) => t % 120)).size === 4);
    await next.close();
    await until(async () => (await old.scheduler.get('tick'))!.every === 40);
    expect(new Set(due).size).toBe(due.length);
  });

  it('goes back to the policy of the version that stays', async () => {
    const old = await start(declaring(YEARLY));
    const next = await start(declaring(YEARLY, [], { ...allow, missed: 'skip' }));
    await old.admin.pause({ schedule: 'tick' });
    await old.admin.resume({ schedule: 'tick' });
    expect(await old.scheduler.get('tick')).toMatchObject({ overlap: 'allow', missed: 'skip' });
    await next.close();
    await until(async () => (await old.scheduler.get('tick'))!.overlap === 'skip');
    expect((await old.scheduler.get('tick'))!.missed).toBe('once');
  });

  it('leaves a declared schedule to those who declare it, and keeps it when they go', async () => {
    const app = await start();
    const declarer = await start(declaring({ every: 20 }));
    await declarer.close();
    await app.admin.clear({ job: 'tick' });
    const seen: unknown[] = [];
    await app.workers.start({ job: 'tick' }, (payload) => void seen.push(payload));
    await until(async () => (await app.scheduler.get('tick'))!.overdueBy > 100);
    expect(seen).toEqual([]);
    await expect(app.scheduler.set('tick', 'tick', { every: 20 })).rejects.toThrow('@OnSchedule');
    await expect(app.admin.remove({ job: 'tick' })).rejects.toThrow('has schedules');
    await app.admin.remove({ job: 'tick' }, { force: true });
    expect((await app.admin.schedules()).schedules).toEqual([]);
  });

  it.each([
    ['once', 1],
    ['skip', 0],
  ] as const)("makes up for downtime as missed: '%s' says", async (missed, count) => {
    const api = await start();
    await api.scheduler.set('work', 'a', { every: 100, missed, ...allow });
    await until(async () => (await api.scheduler.get('work', 'a'))!.overdueBy > 700);
    const { nextAt } = (await api.scheduler.get('work', 'a'))!;
    const due: number[] = [];
    const backAt = Date.now();
    const app = await start(working((_, ctx) => void due.push(ctx.schedule.dueAt.getTime())));
    await until(() => due.length >= 3);
    expect(due[0]).toBeGreaterThan(backAt - 100 * count - 1);
    expect(skips(app, 'missed')).toBe((due[0]! - nextAt!.getTime()) / 100);
    expect((await api.scheduler.get('work', 'a'))!.skipped).toBe(skips(app, 'missed'));
  });

  it('keeps a schedule that is set many times at once, with the last payload', async () => {
    const work = defineJob('work', {
      schema: z.object({ tenant: z.string(), n: z.number() }),
      key: (p) => p.tenant,
    });
    const due: number[] = [];
    let last;
    const handle = (payload, ctx) => void ((last = payload), due.push(+ctx.schedule.dueAt));
    const apps = [await start(working(handle)), await start(working(handle))];
    for (let n = 0; due.length < 8; n++) {
      const schedule = { every: 50, payload: { tenant: 't', n }, priority: 3, ...allow };
      await Promise.all(apps.map((app) => app.scheduler.set(work, 7, schedule)));
      await new Promise(setImmediate);
    }
    await until(() => stepsOf(due).every((step) => step === 50));
    const { scheduler, jobs } = apps[0]!;
    const { payload } = (await scheduler.get(work, 7))!;
    await until(() => last.n === payload.n);
    const { id } = await scheduler.trigger(work, 7);
    expect(await jobs.get(work, id)).toMatchObject({ schedule: '7', key: 't', priority: 3 });
    expect([await scheduler.remove(work, 7), await scheduler.remove(work, '7')]).toEqual([
      true,
      false,
    ]);
    await expect(scheduler.trigger(work, 7)).rejects.toThrow('no schedule "7" of "work"');
    await expect(scheduler.set(work, 7, { every: 50 } as never)).rejects.toThrow('schema');
  });

  it('catches up neither on a pause nor on the time before a change', async () => {
    const app = await start();
    const overdue = () => until(async () => (await app.scheduler.get('work', 'a'))!.overdueBy > 50);
    await app.scheduler.set('work', 'a', { every: 20 });
    await overdue();
    const changedAt = Date.now();
    await app.scheduler.set('work', 'a', { every: 30 });
    expect(+(await app.scheduler.get('work', 'a'))!.nextAt!).toBeGreaterThan(changedAt);

    await overdue();
    await app.admin.pause({ job: 'work', schedule: 'a' });
    await app.scheduler.set('work', 'a', { every: 40 });
    expect(await app.scheduler.get('work', 'a')).toMatchObject({ paused: true, nextAt: undefined });
    const due: number[] = [];
    await start(working((_, ctx) => void due.push(+ctx.schedule.dueAt)));
    const resumedAt = Date.now();
    await app.admin.resume({ job: 'work', schedule: 'a' });
    expect(await until(() => due[0])).toBeGreaterThan(resumedAt);
    await expect(app.admin.pause({ schedule: 'nope' })).rejects.toThrow('no schedule "nope"');
  });

  const names = [{ schedule: 'tick' }, { job: 'tick' }, { handler: 'tick' }];
  it.each(names.flatMap((pause) => names.map((resume) => [pause, resume])))(
    'has one pause, begun by %j and ended by %j, and leaves out what falls in it',
    async (pause, resume) => {
      const due: number[] = [];
      const app = await start(declaring({ every: 10 }, due, allow));
      await until(() => due.length > 0);
      await app.admin.pause(pause);
      const pausedAt = Date.now();
      const { paused, nextAt, skipped } = (await app.scheduler.get('tick'))!;
      expect([paused, nextAt]).toEqual([true, undefined]);
      await until(() => Date.now() > pausedAt + 30);
      const resumedAt = Date.now();
      await app.admin.resume(resume);
      await until(() => due.some((time) => time > resumedAt));
      expect(due.filter((time) => time > pausedAt && time < resumedAt)).toEqual([]);
      expect(await app.scheduler.get('tick')).toMatchObject({ paused: false, skipped });
    },
  );

  it('is paused from its declaration if its job is', async () => {
    const api = await start();
    await api.admin.pause({ job: defineJob('tick') });
    const due: number[] = [];
    await start(declaring({ every: 10 }, due, allow));
    expect(await api.scheduler.get('tick')).toMatchObject({ paused: true });
    await api.admin.resume({ schedule: 'tick' });
    await until(() => due.length > 0);
  });

  it('keeps the pause of a set schedule apart from that of its job, and of a dead-letter handler', async () => {
    const { providers } = declaring(YEARLY);
    const letters = handler(OnDeadLetter({ job: 'tick' }, { name: 'letters' }), () => {});
    const { admin, scheduler } = await start({ providers: [...providers, letters] });
    const paused = async () => (await scheduler.list('tick')).schedules.map((each) => each.paused);
    await Promise.all(['a', 'b'].map((id) => scheduler.set('tick', id, { cron: YEARLY })));
    await admin.pause({ job: 'tick', schedule: 'a' });
    await admin.pause({ handler: 'letters' });
    expect(await paused()).toEqual([true, false, false]);
    await admin.pause({ job: 'tick' });
    expect(await paused()).toEqual([true, false, true]);
    await admin.resume({ job: 'tick' });
    expect(await paused()).toEqual([true, false, false]);
    await expect(admin.resume({ schedule: 'nope' })).rejects.toThrow('no schedule "nope"');
  });

  it('keeps the pause of a set schedule apart from that of a job with the same name', async () => {
    const { admin, scheduler } = await start();
    const job = defineJob('tick');
    const paused = async () => (await scheduler.get('tick'))!.paused;
    await scheduler.set('tick', 'tick', { cron: YEARLY });
    await admin.pause({ schedule: 'tick' });
    await admin.resume({ job });
    expect(await paused()).toBe(true);
    await admin.resume({ schedule: 'tick' });
    await admin.pause({ job });
    expect(await paused()).toBe(false);
    await admin.resume({ schedule: 'tick' });
    // A declared schedule shows whether its job is still paused.
    await start(declaring(YEARLY));
    expect(await paused()).toBe(true);
  });

  it('makes up for nothing of the time in which it was disabled', async () => {
    const old = await start(declaring({ every: 100 }));
    const disabled = await start(disabling({ every: 100 }));
    const disabledAt = Date.now();
    await until(async () => +(await old.scheduler.get('tick'))!.nextAt! > disabledAt + 100);
    await old.close();
    await disabled.admin.clear({ job: 'tick' });
    await until(async () => (await disabled.scheduler.get('tick'))!.overdueBy > 700);
    const due: number[] = [];
    const enabledAt = Date.now();
    const app = await start(declaring({ every: 100 }, due));
    await until(() => due.length >= 2);
    // Nothing from before is run, or counted as missed.
    expect(due[0]! - skips(app, 'missed') * 100).toBeGreaterThan(enabledAt);
  });

  it('lists the schedules of one job or of all, in pages', async () => {
    const app = await start(declaring(YEARLY));
    const ids = ['a', 'b', 'c d', '你好'];
    await Promise.all(
      ids.map((id) =>
        app.scheduler.set('work', id, {
          cron: ' 0  3 * * * ',
          timeZone: 'europe/berlin',
          payload: id,
        }),
      ),
    );
    const all: string[] = [];
    for (let cursor: string | undefined, first = true; first || cursor; first = false) {
      const page = await app.admin.schedules({ limit: 1, cursor });
      all.push(...page.schedules.map(({ job, id }) => `${job}/${id}`));
      cursor = page.cursor;
    }
    expect(all).toEqual(['tick/tick', ...ids.map((id) => `work/${id}`)]);
    expect((await app.scheduler.list('work')).schedules).toMatchObject(
      ids.map((id) => ({ id, payload: id, cron: '0 3 * * *', timeZone: 'Europe/Berlin' })),
    );
  });
}
