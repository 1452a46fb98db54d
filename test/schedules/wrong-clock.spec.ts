import { setClockError, trueTime } from '../support/wrong-clock.js';
import { afterEach, expect, it, jest } from '@jest/globals';
import { Logger } from '@nestjs/common';
import { useApps } from '../support/app.js';
import { working } from '../support/jobs.js';
import { useRedis } from '../support/redis.js';
import { declaring, stepsOf, YEARLY } from '../support/schedules.js';
import { until } from '../support/until.js';

const YEAR = 366 * 86_400_000;

const start = useApps(useRedis());
afterEach(() => setClockError(0));

it.each([YEAR, -YEAR])("goes by Redis's clock in a process that is %d ms ahead", async (error) => {
  const next = new Date(Date.UTC(new Date(trueTime()).getUTCFullYear() + 1, 0));
  setClockError(error);
  const log = jest.spyOn(Logger.prototype, 'log');
  const { scheduler } = await start(declaring(YEARLY));
  expect(log).toHaveBeenCalledWith(expect.stringContaining(`next at ${next.toISOString()}`));
  log.mockRestore();
  await scheduler.set('work', 'a', { cron: YEARLY });
  for (const schedule of [await scheduler.get('tick'), await scheduler.get('work', 'a')])
    expect(schedule).toMatchObject({ nextAt: next, overdueBy: 0 });
});

it('makes each occurrence, and none early, while the clock steps back and forth', async () => {
  const [declared, set, early]: [number[], number[], number[]] = [[], [], []];
  const step = (dueAt: Date) => {
    if (trueTime() < +dueAt) early.push(+dueAt);
    setClockError(declared.length % 2 === 0 ? 300_000 : -300_000);
  };
  const allow = { overlap: 'allow' } as const;
  const { scheduler } = await start({
    providers: [
      ...declaring({ every: 30 }, declared, allow, ({ dueAt }) => step(dueAt)).providers,
      ...working((_, { schedule }) => (set.push(+schedule.dueAt), step(schedule.dueAt))).providers,
    ],
  });
  await scheduler.set('work', 'a', { every: 30, ...allow });
  await until(() => declared.length >= 12 && set.length >= 12);
  await until(() => [...stepsOf(declared.slice(2)), ...stepsOf(set)].every((each) => each === 30));
  expect(early).toEqual([]);
});
