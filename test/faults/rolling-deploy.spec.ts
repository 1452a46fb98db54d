import { beforeAll, describe, expect, it } from '@jest/globals';
import { OnJob } from 'nestjs-redis-mq';
import { releasedBuild } from '../../scripts/released-build.mjs';
import { handler, range, useApps } from '../support/app.js';
import { useRedis } from '../support/redis.js';
import {
  DURABLE,
  handlers,
  payloads,
  scenario,
  sendFrom,
  type Stage,
  untilRun,
} from '../support/scenario.js';
import { untilStats } from '../support/stats.js';
import { until } from '../support/until.js';
import { startWorker, type Worker, type WorkerHandler } from '../support/worker.js';

const LAST = 'a742f14';

// Building blocks this process, and with it the proxy of any worker that is already running.
beforeAll(() => void releasedBuild(LAST), 240_000);

const sorted = (numbers: number[]) => numbers.toSorted((a, b) => a - b);
const jobs = (worker: Worker, method: string, ...args: unknown[]) =>
  worker.call('JobProducer', method, 'job', ...args);

/** Starts a released worker and a current one, and gives the one that `first` names first. */
function startBoth(stage: Stage, config: WorkerHandler[], first = 'released') {
  return Promise.all([
    stage.start(config, {}, { released: first === 'released' && LAST }),
    stage.start(config, {}, { released: first !== 'released' && LAST }),
  ]);
}

describe(`a worker of ${LAST} and a current one on the same queues`, () => {
  const kinds = DURABLE;
  for (const killed of ['released', 'current']) {
    scenario(`lose nothing that either sent when the ${killed} one is killed`, async (stage) => {
      const config = handlers(kinds, { options: { concurrency: 4 }, act: { hold: true } });
      const workers = await startBoth(stage, config, killed);
      const [victim, survivor] = workers;
      await Promise.all(
        range(50).flatMap((n) => kinds.map((kind) => sendFrom(workers[n % 2]!, kind, n))),
      );
      for (const worker of workers) {
        await until(() => kinds.every((kind) => worker.runs('started', kind).length === 4));
      }

      await victim.kill();
      await survivor.release();
      await stage.untilStats(kinds);
      for (const kind of kinds)
        expect(sorted(payloads(survivor.runs('finished', kind)))).toEqual(range(50));
    });
  }
});

describe(`a process of ${LAST} and a current one on the same jobs`, () => {
  scenario('add, run and await them, within the limits that they share', async (stage) => {
    const options = { concurrency: 4, globalConcurrency: 6, perKey: { concurrency: 1 } };
    const config = handlers(['job'], { options, act: { hold: true, echo: true } });
    const workers = await startBoth(stage, config);
    const ids: string[] = [];
    for (const n of range(40)) {
      const own = { key: Math.floor(n / 4), priority: n % 3, ...(n % 5 === 0 && { id: `n${n}` }) };
      ids.push((await jobs(workers[n % 2]!, 'add', n, own)).id);
    }
    const results = workers.map((each) => Promise.all(ids.map((id) => jobs(each, 'result', id))));
    const started = () => payloads(workers.flatMap((worker) => worker.runs('started')));
    await until(() => started().length >= 6);
    await stage.untilStats(['job'], { active: 6, waiting: 34 });
    expect(sorted(started())).toEqual([0, 4, 8, 12, 16, 20]);

    for (const worker of workers) await worker.release();
    expect(await Promise.all(results)).toEqual([range(40), range(40)]);
    expect(sorted(started())).toEqual(range(40));
    await stage.untilStats(['job']);
  });

  for (const first of ['released', 'current']) {
    scenario(`follow, replace and cancel what the ${first} one runs`, async (stage) => {
      const config = handlers(['job'], {
        options: { concurrency: 4 },
        act: { echo: true },
        actOn: {
          old: { progress: { rows: 7 }, hold: true },
          unwanted: { hold: true, fail: true },
          bad: { fail: 'unrecoverable' },
        },
      });
      const [runner, other] = await Promise.all([
        stage.start(config, {}, { released: first === 'released' && LAST }),
        stage.start([], {}, { released: first !== 'released' && LAST }),
      ]);
      const outcomeOf = (id: string) =>
        jobs(other, 'result', id).catch(() => jobs(other, 'get', id));
      for (const id of ['old', 'unwanted', 'bad']) await jobs(other, 'add', id, { id });
      expect(await outcomeOf('bad')).toMatchObject({
        state: 'dead',
        error: 'Told to fail for good',
      });
      await until(async () => (await jobs(other, 'get', 'old')).progress?.rows === 7);
      expect(await jobs(runner, 'add', 'repeat', { id: 'old' })).toMatchObject({ added: false });

      await jobs(other, 'add', 'new', { id: 'old', ifPending: 'replace' });
      const outcomes = Promise.all(['old', 'unwanted'].map(outcomeOf));
      await untilRun(runner, 'started', ['job'], 'unwanted');
      expect(await jobs(other, 'cancel', 'unwanted')).toBe(true);
      await untilRun(runner, 'aborted', ['job'], 'unwanted');
      expect(payloads(runner.runs('started'))).not.toContain('new');
      await runner.release();
      expect(await outcomes).toMatchObject(['new', { state: 'cancelled' }]);
      await stage.untilStats(['job'], { dead: 1 });
    });

    scenario(
      `make each occurrence once, before and after the ${first} one stops`,
      async (stage) => {
        const source = { every: 100 };
        const config = [
          { on: 'schedule', source, name: 'tick', options: { overlap: 'allow' } } as const,
          ...handlers(['job']),
        ];
        const workers = await startBoth(stage, config, first);
        const [leaver, stayer] = workers;
        const schedule = { every: 100, payload: 'set' };
        await leaver.call('JobScheduler', 'set', 'job', 'tenant', schedule);
        expect(await stayer.call('JobScheduler', 'get', 'job', 'tenant')).toMatchObject(schedule);
        const ticks = () => workers.flatMap((worker) => worker.runs('finished', 'tick'));
        const startedWith = ticks().length;
        await until(() => ticks().length >= startedWith + 10);

        const target = { job: 'job', schedule: 'tenant' };
        await leaver.call('RedisMqAdmin', 'pause', target);
        await leaver.close();
        expect(await stayer.call('JobScheduler', 'get', 'job', 'tenant')).toMatchObject({
          paused: true,
        });
        const resumedAt = Date.now();
        await stayer.call('RedisMqAdmin', 'resume', target);
        for (const name of ['tick', 'job'])
          await until(() => stayer.runs('started', name).filter(({ at }) => at > resumedAt)[2]);
        await stayer.close();

        const dueTimes = payloads(ticks()).map(({ dueAt }) => dueAt);
        expect(new Set(dueTimes).size).toBe(dueTimes.length);
      },
    );
  }
});

describe(`4,000 jobs that ended in one tick on ${LAST}`, () => {
  const redis = useRedis();
  const start = useApps(redis);

  it('are completed by a current worker, and do not run again', async () => {
    const app = await start();
    const added = await app.jobs.addMany('job', range(4_000));
    const old = await startWorker({
      released: LAST,
      options: { connection: redis.url },
      handlers: handlers(['job'], { options: { concurrency: 4_000 }, act: { hold: true } }),
    });
    try {
      await until(() => old.runs('started').length === 4_000);
      await old.release();
      await old.close();
    } finally {
      await old.kill();
    }
    expect(await redis.client.zcard('job:mq{job}:completed')).toBe(0);

    let runs = 0;
    await start({ providers: [handler(OnJob('job'), () => runs++)] });
    await until(async () => (await app.admin.inspect({ job: 'job' })).totals.handled === 4_000);
    const ended = await Promise.all(added.map(({ id }) => app.jobs.get('job', id)));
    expect(ended.filter((job) => job?.state !== 'completed')).toEqual([]);
    expect(runs).toBe(0);
    await untilStats(app, { job: 'job' });
  });
});
