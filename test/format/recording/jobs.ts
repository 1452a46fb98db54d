import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Redis } from 'ioredis';
import type { AddJobOptions, JobState } from 'nestjs-redis-mq';
import { releasedBuild } from '../../../scripts/released-build.mjs';
import { until } from '../../support/until.js';
import { COMMIT, failure, FAR, job, mq, refuse, SOON, type Stage } from './stage.js';

/** Short, so that a takeover which waits for it keeps the spec quick. */
const lease = 2_000;

/** Leaves one job in each state. Its payload names the state, and so does its id if it has its own. */
export async function recordEveryJobState(stage: Stage, client: Redis): Promise<void> {
  const queue = job('exports');
  const app = await stage.open();
  const add = (state: string, options?: AddJobOptions) => app.jobs.add('exports', state, options);
  const addWithId = (id: string, options?: AddJobOptions) => add(id, { id, ...options });
  const untilState = (id: string, state: JobState) =>
    until(async () => (await app.jobs.get('exports', id))?.state === state);

  // It has no slot left, and lives until the end, or the next worker would take its jobs over.
  await add('held');
  await addWithId('held with progress');
  await addWithId('held and cancelled');
  await add('held and superseded', { id: 'replaced' });
  await addWithId('held alone', { ifPending: 'replace' });
  const holder = await stage.spawn(job('exports', { concurrency: 5, lease }), {
    act: { hold: true },
    actOn: { 'held with progress': { progress: { rows: 500 }, hold: true } },
  });
  await until(async () => (await app.jobs.get('exports', 'held with progress'))?.progress);
  await app.untilStats(queue, { active: 5 });
  await app.jobs.cancel('exports', 'held and cancelled');
  await add('blocked', { id: 'replaced', ifPending: 'replace' });

  await addWithId('completed unread');
  await addWithId('scheduled far', { delay: FAR });
  await addWithId('watched', { delay: 3 * SOON });
  await (await stage.watch(client, 'exports', ['completed unread', 'watched'])).kill();

  const worker = await stage.work(
    queue,
    async (state: string, ctx) => {
      if (state.endsWith('with progress')) await ctx.progress({ rows: 7 });
      if (state === 'dead with progress') throw failure('the database is down');
      if (state.startsWith('dead') || state === 'redriven') refuse();
      if (state.startsWith('retrying')) throw failure('not yet');
      if (state === 'postponed far') throw new mq.PostponeError(FAR);
      if (state === 'completed with bytes') return Buffer.from([0xff, 0x00, 0xfe, 0x0a]);
      return state === 'completed' ? undefined : { url: `/files/${state}.csv` };
    },
    {
      attempts: 2,
      backoff: (_: number, error: Error) => (error.message === 'not yet' ? 3 * SOON : 0),
    },
  );
  for (const [state, end, options] of [
    ['completed', 'completed', { id: undefined }],
    ['completed with progress', 'completed', { key: 'acme', priority: 3 }],
    ['completed with bytes', 'completed'],
    ['dead with progress', 'dead', { headers: { trace: 'dead' } }],
    ['dead once', 'dead', { id: 'twice' }],
    ['dead again', 'dead', { id: 'twice' }],
    ['redriven', 'dead'],
    ['retrying with progress', 'retrying'],
    ['retrying with a key', 'retrying', { key: 'initech' }],
    ['postponed far', 'retrying'],
  ] as [string, JobState, AddJobOptions?][]) {
    await untilState((await addWithId(state, options)).id, end);
  }
  await worker.close();

  await addWithId('cancelled');
  await app.jobs.cancel('exports', 'cancelled');
  await addWithId('expired', { ttl: 1 });
  await untilState('expired', 'expired');

  await app.admin.redrive(queue.target, ['redriven']);
  await add('waiting', { headers: { trace: 'waiting' } });
  await add('waiting with an id', { id: '订单 7' });
  await add('waiting with a ttl', { ttl: FAR });
  await add('last', { priority: 5 });
  await add('first', { priority: -5 });
  for (const state of ['acme 1', 'acme 2', 'acme 3', 'globex 1'])
    await add(state, { key: state.split(' ')[0], priority: 2 });
  await addWithId('past its ttl', { ttl: 3 * SOON });
  await addWithId('overdue', { delay: 3 * SOON });
  const script = readFileSync(join(releasedBuild(COMMIT), 'dist/add-job.lua'));
  const options = ['id', 'from a script', 'priority', -1, 'key', 'hooli'];
  await client.eval(script, 1, 'exports', '"from a script"', ...options);

  await app.untilStats(queue, { waiting: 16, active: 5, retrying: 3, dead: 3 });
  await app.close();
  await holder.kill();
}

/** One key that is parked at its concurrency, behind a dead worker's job, and one that is throttled. */
export async function recordLimits(stage: Stage, client: Redis): Promise<void> {
  const perKey = { concurrency: 1, rateLimit: { max: 2, per: 3_600_000 } };
  const queue = job('mails', { concurrency: 4, lease, perKey });
  const app = await stage.open();
  for (const state of ['busy 1', 'busy 2', 'eager 1', 'eager 2', 'eager 3'])
    await app.jobs.add('mails', state, { id: state, key: state.split(' ')[0] });
  const worker = await stage.spawn(queue, { actOn: { 'busy 1': { hold: true } } });
  await app.untilStats(queue, { waiting: 2, active: 1 });
  await until(async () => (await client.zcard('mails:mq{mails}:parked')) === 2);
  await app.close();
  await worker.kill();
}

/** A paused queue, whose name has a hash tag and whose retention has no age. */
export async function recordPausedQueue(stage: Stage): Promise<void> {
  const imports = mq.defineJob<string, string>('{shop}imports', { retention: { maxLength: 100 } });
  const queue = job(imports);
  const app = await stage.open();
  const worker = await stage.work(queue, () => 'kept');
  await app.jobs.add(imports, 'completed', { id: 'completed' });
  await app.untilStats(queue);
  await worker.close();
  await app.admin.pause(queue.target);
  await app.jobs.add(imports, 'waiting', { id: 'waiting' });
  await app.close();
}
