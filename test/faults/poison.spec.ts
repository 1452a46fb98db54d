import { describe, expect } from '@jest/globals';
import { range } from '../support/app.js';
import {
  type Durable,
  DURABLE,
  handlers,
  payloads,
  scenario,
  type Stage,
  targets,
  untilRun,
} from '../support/scenario.js';
import { until } from '../support/until.js';
import type { Worker, WorkerHandler } from '../support/worker.js';

/** Starts a worker again whenever it dies, as an orchestrator would, until the queues are settled. */
async function supervise(stage: Stage, kinds: Durable[], config: WorkerHandler[]) {
  const isSettled = async () => {
    const stats = await Promise.all(kinds.map((kind) => stage.admin.stats(targets[kind])));
    return stats.every(({ waiting, active, retrying }) => waiting + active + retrying === 0);
  };
  const lives: Worker[] = [];
  while (!(await isSettled())) {
    const worker = await stage.spawn(config);
    lives.push(worker);
    await until(() => worker.hasExited() || isSettled(), { timeout: 60_000, interval: 100 });
  }
  return {
    started: lives.flatMap((worker) => payloads(worker.runs('started'))),
    finished: new Set(lives.flatMap((worker) => payloads(worker.runs('finished')))),
  };
}

const deadPayloads = async (stage: Stage, kind: Durable) =>
  (await stage.admin.deadLetters(targets[kind])).map((letter) => letter.payload);

describe('a message that kills its process every time', () => {
  for (const kind of DURABLE) {
    scenario(
      `ends in the dead letters of a ${kind}, without those prefetched or running beside it`,
      async (stage) => {
        // The quick ones before it make the worker prefetch, and the slow ones are running when it dies.
        const healthy = [...range(300), 'slow-1', 'slow-2', ...range(100).map((n) => 300 + n)];
        const all = healthy.toSpliced(302, 0, 'poison');
        await Promise.all(all.map((payload) => stage.send([kind], payload)));
        const actOn = {
          poison: { crash: true },
          'slow-1': { sleep: 300 },
          'slow-2': { sleep: 300 },
        };
        const { started, finished } = await supervise(
          stage,
          [kind],
          handlers([kind], { options: { concurrency: 4 }, actOn }),
        );

        expect(await stage.admin.deadLetters(targets[kind])).toMatchObject([
          { payload: 'poison', attempts: 5, error: expect.stringContaining('process died') },
        ]);
        expect(finished).toEqual(new Set(healthy));
        expect(started.filter((payload) => payload === 'poison')).toHaveLength(5);
      },
    );
  }

  scenario('is caught though it kills slowly and there are two', async (stage) => {
    await stage.send(['list', 'stream'], 'poison');
    await stage.send(['delayed', 'job'], 'slow');
    const actOn = { poison: { sleep: 2_500, crash: true }, slow: { sleep: 3_000 } };
    await supervise(stage, DURABLE, handlers(DURABLE, { options: { attempts: 2 }, actOn }));
    expect(await Promise.all(DURABLE.map((kind) => deadPayloads(stage, kind)))).toEqual([
      ['poison'],
      ['poison'],
      [],
      [],
    ]);
  });

  scenario('dead-letters no message of another handler in its process', async (stage) => {
    await stage.send(['stream', 'delayed', 'job'], 'slow');
    await stage.send(['list'], 'poison');
    const actOn = { poison: { sleep: 100, crash: true }, slow: { sleep: 1_000 } };
    const config = handlers(DURABLE, { options: { attempts: 2 }, actOn });
    await supervise(stage, DURABLE, config);
    expect(await Promise.all(DURABLE.map((kind) => deadPayloads(stage, kind)))).toEqual([
      [],
      ['poison'],
      [],
      [],
    ]);
  });

  scenario('dead-letters no prefetched message that has only one attempt', async (stage) => {
    const healthy = range(400);
    await Promise.all(
      [...healthy.slice(0, 300), 'poison', ...healthy.slice(300)].map((payload) =>
        stage.send(['list'], payload),
      ),
    );
    const config = handlers(['list'], {
      options: { attempts: 1 },
      actOn: { poison: { crash: true } },
    });
    const { finished } = await supervise(stage, ['list'], config);
    expect(await deadPayloads(stage, 'list')).toEqual(['poison']);
    expect(finished).toEqual(new Set(healthy));
  });

  scenario(
    'dead-letters no suspect from an earlier crash that is running when it arrives',
    async (stage) => {
      const actOn = { poison: { crash: true }, slow: { sleep: 2_000 } };
      const config = handlers(['list'], { options: { attempts: 2, concurrency: 2 }, actOn });
      await stage.send(['list'], 'slow');
      const first = await stage.start(config);
      await untilRun(first, 'started', ['list'], 'slow');
      await first.kill();

      const second = await stage.start(config);
      await untilRun(second, 'started', ['list'], 'slow');
      await stage.send(['list'], 'poison');
      await second.exited;
      await supervise(stage, ['list'], config);
      expect(await deadPayloads(stage, 'list')).toEqual(['poison']);
    },
  );

  scenario('is not suspected at the cost of stopping the other handlers', async (stage) => {
    // Two deaths that no message caused, such as two deployments that did not wait.
    await stage.send(['list', 'stream'], 'job');
    for (const _ of range(2)) {
      const worker = await stage.start(handlers(['list', 'stream'], { act: { hold: true } }));
      await untilRun(worker, 'started', ['list', 'stream'], 'job');
      await worker.kill();
    }
    const worker = await stage.start(handlers(['list', 'stream'], { act: { hold: true } }));
    const runs = await untilRun(worker, 'started', ['list', 'stream'], 'job');
    expect(runs.map((run) => run.attempt)).toEqual([3, 3]);
  });
});
