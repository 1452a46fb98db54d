import { expect, it } from '@jest/globals';
import { defineJob, UnrecoverableError } from 'nestjs-redis-mq';
import { gate, range, type StartApp } from '../support/app.js';
import { untilState, working } from '../support/jobs.js';
import { untilStats } from '../support/stats.js';
import { until } from '../support/until.js';

/** Priorities, turns and delays. */
export function jobOrderContract(start: StartApp): void {
  async function orderOf(count: number, concurrency = 1) {
    const seen: unknown[] = [];
    await start(working((payload) => void seen.push(payload), { concurrency }));
    await until(() => seen.length === count);
    return seen;
  }

  it.each([1, 30])(
    'runs lower priorities first, and equal ones as they came, %i at a time',
    async (width) => {
      const app = await start();
      const priorities = [0, 5, -1, 2 ** 21, 0, 16, -(2 ** 21), 5, 0];
      await Promise.all(priorities.map((priority, n) => app.jobs.add('work', n, { priority })));
      expect(await orderOf(9, width)).toEqual([6, 2, 0, 4, 8, 1, 7, 5, 3]);
    },
  );

  it('lets an urgent job overtake all that has not started, however fast the handler', async () => {
    const { open, opened } = gate();
    const seen: unknown[] = [];
    const app = await start(working((n) => (seen.push(n), n === 200 ? opened : undefined)));
    await app.jobs.addMany('work', range(400));
    await until(() => seen.length === 201);
    await app.jobs.add('work', 'urgent', { priority: -1 });
    open();
    await until(() => seen.length > 202);
    expect(seen.slice(200, 203)).toEqual([200, 'urgent', 201]);
  });

  it.each([1, 30])('lets keys take turns, %i at a time', async (width) => {
    const app = await start();
    const work = defineJob<string>('work', { key: (payload) => payload[0]! });
    await app.jobs.addMany(work, ['z1', 'z2', 'z3', 'z4', 'b1', 'b2', 'm1']);
    await app.jobs.add('work', 'none');
    await app.jobs.add(work, 'z5', { key: 'b' });
    await app.jobs.add(work, 'b0', { priority: 1 });
    expect((await orderOf(10, width)).join(' ')).toBe('z1 b1 m1 none z2 b2 z3 z5 z4 b0');
  });

  it('runs a delayed job no earlier than its time, behind those that came meanwhile', async () => {
    const app = await start();
    const { id } = await app.jobs.add('work', 'later', { delay: 300 });
    await app.jobs.add('work', 'now');
    await untilState(app, id, 'waiting');
    await app.jobs.add('work', 'last');
    expect(await orderOf(3)).toEqual(['now', 'later', 'last']);

    const at = new Date(Date.now() + 100);
    const timed = await untilState(app, (await app.jobs.add('work', 1, { at })).id, 'completed');
    expect(timed.startedAt!.getTime()).toBeGreaterThanOrEqual(at.getTime());
  });

  it('puts redriven jobs behind more urgent ones', async () => {
    const app = await start();
    const failing = await start(working(() => Promise.reject(new UnrecoverableError('No'))));
    await app.jobs.addMany('work', [1, 2]);
    await untilStats(app, { job: 'work' }, { dead: 2 });
    await failing.close();
    await app.admin.redrive({ job: 'work' });
    await app.jobs.add('work', 'urgent', { priority: -1 });
    expect(await orderOf(3)).toEqual(['urgent', 1, 2]);
  });
}
