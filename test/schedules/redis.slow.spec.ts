import { expect, it } from '@jest/globals';
import { range, useApps } from '../support/app.js';
import { useCli } from '../support/cli.js';
import { working } from '../support/jobs.js';
import { startProxy } from '../support/proxy.js';
import { useRedis } from '../support/redis.js';
import { declaring, disabling, YEARLY } from '../support/schedules.js';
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

it('makes only the occurrences of a declared schedule while Redis is full', async () => {
  const [declared, set]: [number[], unknown[]] = [[], []];
  const app = await start(declaring({ every: 20 }, declared));
  await app.scheduler.set('work', 'a', { every: 20 });
  await redis.client.config('SET', 'maxmemory', 1);
  try {
    await start(working((payload) => void set.push(payload)));
    const count = declared.length;
    await until(() => declared.length >= count + 10);
    expect(set).toEqual([]);
  } finally {
    await redis.client.config('SET', 'maxmemory', 0);
  }
  await until(() => set.length > 0);
});

it('says so when it leaves out an occurrence because another process has disabled the schedule', async () => {
  await (await start(declaring({ every: 100 }))).close();
  const web = await start(disabling({ every: 100 }));
  await until(async () => (await web.scheduler.get('tick'))!.overdueBy > 700);
  const { logs } = await start(declaring({ every: 100 }));
  expect(logs).toContainEqual(expect.stringContaining('its schedule makes up for nothing'));
});

it('makes up for downtime again once a process has long outlasted one that disables it', async () => {
  const record = async () =>
    JSON.parse((await redis.client.hget('tick:mq{tick}:recurrences', 'tick'))!);
  const old = await start(declaring({ every: 100 }));
  await old.admin.pause({ schedule: 'tick' });
  await start(disabling({ every: 100 }));
  const { disabledAt, ...rest } = await record();
  const aged = JSON.stringify({ ...rest, disabledAt: disabledAt - 600_001 });
  await redis.client.hset('tick:mq{tick}:recurrences', 'tick', aged);
  await old.admin.resume({ schedule: 'tick' });
  await until(async () => (await record()).disabledAt === undefined);
  await old.close();
  const api = await start();
  await until(async () => (await api.scheduler.get('tick'))!.overdueBy > 700);
  const app = await start(declaring({ every: 100 }));
  await until(() => app.events.some((event) => 'reason' in event && event.reason === 'missed'));
});

it('starts with a schedule disabled while Redis is away, and tells it when it is back', async () => {
  await (await start(declaring(YEARLY))).close();
  const proxy = await startProxy(redis);
  try {
    proxy.refuse();
    const { providers, options } = disabling(YEARLY);
    const app = await start({ providers, options: { ...options, connection: proxy.url } });
    proxy.restore();
    await until(async () =>
      (await redis.client.hget('tick:mq{tick}:recurrences', 'tick'))!.includes('disabledAt'),
    );
    await app.close();
  } finally {
    await proxy.close();
  }
});

it('has one pause on the command line, and says when the pause of a job holds up a set schedule', async () => {
  const app = await start(declaring(YEARLY));
  const pauses = async () => [
    (await app.scheduler.get('tick'))!.paused,
    (await app.admin.inspect({ job: 'tick' })).paused,
  ];
  await cli.json('schedule', 'pause', 'tick');
  await cli.json('resume', 'tick');
  expect(await pauses()).toEqual([false, false]);
  await cli.json('pause', 'tick');
  expect(await pauses()).toEqual([true, true]);
  await app.scheduler.set('tick', 'a', { cron: YEARLY });
  expect((await cli.run('schedule', 'resume', 'tick', 'a')).err).toContain('while tick is paused');
  expect(await cli.run('schedule', 'resume', 'tick')).toMatchObject({ code: 0, err: '' });
  expect(await pauses()).toEqual([false, false]);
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
