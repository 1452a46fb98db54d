// Appends a line of JSON to the schedule's journal for each run, and for each sign that this worker is up.
import { appendFileSync, openSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { JobScheduler, RedisMqEvents } from 'nestjs-redis-mq';
import { settings } from './queues.mjs';
import { SCHEDULE } from './schedule-workload.mjs';

const journal = openSync(settings.scheduleJournal, 'a');
const note = (entry) =>
  appendFileSync(journal, `${JSON.stringify({ ...entry, pid: process.pid, at: Date.now() })}\n`);

export async function runOccurrence({ dueAt }, { id, signal }) {
  note({ event: 'ran', id, dueAt: dueAt.getTime() });
  // Long enough for faults to meet some runs.
  await sleep(300, undefined, { signal });
}

/** Reads the schedule ten times a second, until a shutdown begins. A reply shows that both ends are up. */
export async function notePulses(app) {
  const worker = { isStopping: false };
  process.once('SIGTERM', () => (worker.isStopping = true));
  // Any change of connection ends a stretch, even one that no read noticed.
  app
    .get(RedisMqEvents)
    .on('connection')
    .subscribe(() => note({ event: 'down' }));
  while (!worker.isStopping) {
    const isUp = await app
      .get(JobScheduler)
      .get(SCHEDULE.name)
      .then(
        (schedule) => !schedule?.paused,
        () => false,
      );
    note({ event: isUp && !worker.isStopping ? 'up' : 'down' });
    await sleep(100);
  }
}
