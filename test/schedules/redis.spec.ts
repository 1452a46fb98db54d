import { expect, it } from '@jest/globals';
import { useCli } from '../cli/support.js';
import { range, useApps } from '../support/app.js';
import { working } from '../support/jobs.js';
import { useRedis } from '../support/redis.js';
import { declaring, YEARLY } from '../support/schedules.js';
import { until } from '../support/until.js';

const redis = useRedis();
const start = useApps(redis);
const cli = useCli(redis);

it('goes on after Redis has lost its data', async () => {
  const due: number[] = [];
  const app = await start(declaring({ every: 50 }, due));
  await until(() => due.length > 0);
  await redis.client.flushall();
  const flushedAt = Date.now();
  await until(() => due.filter((time) => time > flushedAt).length >= 3);
  await until(async () => (await app.admin.schedules()).schedules.length === 1);
});

it('makes no occurrence again when Redis goes back to an earlier state', async () => {
  const due: number[] = [];
  await start(declaring({ every: 50 }, due, { overlap: 'allow' }));
  const keys = ['declared', 'recurrences'].map((name) => `tick:mq{tick}:${name}`);
  const dumps = await Promise.all(keys.map((key) => redis.client.dumpBuffer(key)));
  await until(() => due.length >= 4);
  await redis.client.multi(keys.map((key, at) => ['restore', key, 0, dumps[at], 'REPLACE'])).exec();
  const count = due.length;
  await until(() => due.length >= count + 6);
  expect(new Set(due).size).toBe(due.length);
});

it('makes one job for each of thousands of schedules that are due together', async () => {
  const api = await start();
  const [ids, every] = [range(3_000).map(String), 2 ** 40];
  await Promise.all(ids.map((id) => api.scheduler.set('work', id, { every, payload: id })));
  await redis.client.zadd('work:mq{work}:upcoming', ...ids.flatMap((id) => [every, id]));
  const seen: string[] = [];
  await Promise.all(
    range(2).map(() => start(working((id) => void seen.push(id), { concurrency: 50 }))),
  );
  await until(async () => (await api.admin.inspect({ job: 'work' })).totals.handled >= ids.length);
  expect(seen.sort()).toEqual(ids.sort());
  expect((await api.admin.inspect({ job: 'work' })).schedules).toEqual({
    count: 3_000,
    overdueBy: 0,
  });
});

it('puts off a schedule that it cannot read, and runs the others', async () => {
  const api = await start();
  await Promise.all(
    ['a', 'b'].map((id) => api.scheduler.set('work', id, { every: 20, payload: id })),
  );
  const timing = JSON.stringify({ cron: YEARLY, timeZone: 'Mars/Olympus' });
  await redis.client.hset('work:mq{work}:recurrences', 'a', JSON.stringify({ timing }));
  const seen: string[] = [];
  const app = await start(working((id) => void seen.push(id)));
  await until(() => seen.length > 2);
  expect(seen).not.toContain('a');
  expect(app.logs.join()).toContain('The schedule "a" of "work"');
});

it('keeps a queue that has only schedules, and leaves nothing of one that is removed', async () => {
  const app = await start();
  await app.scheduler.set('work', 'a', { cron: YEARLY });
  await until(async () => (await app.admin.queues()).length === 1);
  expect(await app.admin.queues()).toMatchObject([{ name: 'work', schedules: { count: 1 } }]);
  await app.scheduler.trigger('work', 'a');
  await app.admin.remove({ job: 'work' }, { force: true });
  expect(await redis.client.keys('work*')).toEqual([]);
});

it('lists, runs, pauses and removes them from the command line, where doctor shows one that is overdue', async () => {
  await (await start(declaring({ every: 3_600_000 }))).close();
  await redis.client.zadd('tick:mq{tick}:declared', Date.now() - 7_200_000, 'tick');
  await redis.client.hset(
    'tick:mq{tick}:recurrences',
    'tick',
    JSON.stringify({ timing: '{"every":3600000}', declared: true }),
  );
  const doctor = await cli.run('doctor');
  expect([doctor.code, doctor.out]).toEqual([
    4,
    expect.stringMatching(/tick: A schedule is overdue by [12]h/),
  ]);
  expect((await cli.run('schedule', 'list')).out).toMatch(/^tick +every 1h .* overdue by [12]h/m);

  await cli.json('schedule', 'pause', 'tick');
  expect(await cli.json('schedule', 'list', 'tick')).toMatchObject([{ id: 'tick', paused: true }]);
  await cli.json('schedule', 'resume', 'tick');
  const { id } = await cli.json('schedule', 'run', 'tick');
  expect(await cli.run('schedule', 'run', 'tick')).toMatchObject({
    code: 1,
    err: expect.stringContaining(id),
  });
  await (await start(declaring({ every: 3_600_000 }))).jobs.result('tick', id);
  expect((await cli.run('schedule', 'list')).out).toMatch(/ completed \d{4}-/);

  expect(await cli.run('schedule', 'pause', 'tick', 'x')).toMatchObject({
    code: 1,
    err: expect.stringContaining('no schedule "x"'),
  });
  expect(await cli.json('schedule', 'remove', 'tick', '--yes')).toMatchObject({ removed: true });
});
