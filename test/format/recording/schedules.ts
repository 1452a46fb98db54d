import { until } from '../../support/until.js';
import { declared, failure, job, refuse, SOON, type Stage } from './stage.js';

const HOUR = 3_600_000;

/** Schedules that were set at run time. The payload of each is its id. */
export async function recordSetSchedules(stage: Stage): Promise<void> {
  const { admin, scheduler, untilStats, close } = await stage.open();
  const set = (id: string, schedule: object, name = 'sync') =>
    scheduler.set(name, id, { payload: id, ...schedule });
  await set('berlin', {
    cron: '0 3 * * *',
    timeZone: 'Europe/Berlin',
    key: 'acme',
    priority: -2,
    headers: { trace: 'berlin' },
  });
  await set('hourly', { every: HOUR });
  await set('failed', { every: HOUR });
  await set('skips missed', { every: HOUR, missed: 'skip' });
  await set('overlaps', { every: HOUR, overlap: 'allow' });
  await set('unfinished', { every: 100 });
  await set('paused', { every: 100 });
  await admin.pause({ job: 'sync', schedule: 'paused' });

  const worker = await stage.work(
    job('sync'),
    (id: string) => {
      if (id === 'failed') refuse();
      if (id === 'unfinished') throw failure('not yet');
    },
    { backoff: () => 3 * SOON },
  );
  await scheduler.trigger('sync', 'hourly');
  await scheduler.trigger('sync', 'failed');
  await until(async () => (await scheduler.get('sync', 'unfinished'))!.skipped > 0);
  await untilStats(job('sync'), { retrying: 1, dead: 1 });
  await worker.close();
  await scheduler.trigger('sync', 'overlaps');
  await scheduler.trigger('sync', 'overlaps');

  await set('in a paused queue', { every: 100 }, 'paused-sync');
  await admin.pause({ job: 'paused-sync' });
  await close();
}

/** Schedules of `@OnSchedule`, one of them paused in each way. */
export async function recordDeclaredSchedules(stage: Stage): Promise<void> {
  const { admin, scheduler, untilStats, close } = await stage.open();
  const nightly = declared('nightly', '30 2 * * *', { timeZone: 'America/New_York' });
  const reporter = await stage.work(nightly, () => 'sent');
  await scheduler.trigger('nightly');
  await untilStats(nightly);
  await reporter.close();

  for (const [name, ...targets] of [
    ['paused-schedule', { schedule: 'paused-schedule' }],
    ['paused-job', { job: 'paused-job' }],
    ['paused-handler', { handler: 'paused-handler' }],
    ['paused-twice', { schedule: 'paused-twice' }, { job: 'paused-twice' }],
  ] as const) {
    const worker = await stage.work(declared(name, { every: 100 }), () => {});
    await until(async () => (await scheduler.get(name))?.lastRun);
    for (const target of targets) await admin.pause(target);
    // The pause of a queue does not stop its schedule, whose next job then waits.
    if (!('schedule' in targets[0])) await untilStats(job(name), { waiting: 1 });
    await worker.close();
  }

  const interrupted = declared('interrupted', { every: 100 }, { lease: 2_000 });
  await (await stage.hold(interrupted)).kill();
  await close();
}
