import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect } from '@jest/globals';
import { range } from '../support/app.js';
import {
  DURABLE,
  EVERY,
  handlers,
  lastAfter,
  payloads,
  PERSISTENT,
  scenario,
  sendFrom,
  type Stage,
  STORED,
  untilRun,
} from '../support/scenario.js';
import { until } from '../support/until.js';
import type { Worker } from '../support/worker.js';

const FEW_LINES = 8;

/** Every source delivers again, once; the worker is idle afterwards and has logged little. */
async function expectResumed(stage: Stage, worker: Worker) {
  const mendedAt = Date.now();
  await stage.untilSubscribed();
  await Promise.all(EVERY.map((kind) => sendFrom(worker, kind, 'after')));
  const runs = await untilRun(worker, 'finished', EVERY, 'after');
  expect(lastAfter(mendedAt, runs)).toBeLessThan(15_000);
  await stage.untilStats(DURABLE);

  const before = await stage.commandCount();
  await sleep(2_000);
  expect((await stage.commandCount()) - before).toBeLessThan(1_000);
  expect(worker.runs('started').filter((run) => run.payload === 'after')).toHaveLength(
    EVERY.length,
  );
  expect(worker.logs().slice(FEW_LINES)).toEqual([]);
  expect(worker.stderr()).toBe('');
}

describe('everything resumes unaided after Redis was', () => {
  scenario(
    'down for a minute, and no running message is taken from its worker',
    async (stage) => {
      const options = { connection: stage.server.url };
      const config = handlers(EVERY, { actOn: { job: { hold: true } } });
      const owner = await stage.start(config, options);
      await stage.send(DURABLE, 'job');
      await untilRun(owner, 'started', DURABLE, 'job');
      const rival = await stage.start(handlers(DURABLE), options);

      await stage.server.kill();
      await sleep(60_000);
      await stage.server.restart();
      await sleep(6_000);
      await rival.close();
      expect(rival.runs('started')).toEqual([]);
      await owner.release();
      await expectResumed(stage, owner);
      expect(payloads(owner.runs('started')).filter((payload) => payload === 'job')).toHaveLength(
        DURABLE.length,
      );
      expect(owner.events('connection').map((event) => event.state)).toEqual(['up', 'down', 'up']);
    },
    PERSISTENT,
  );

  scenario(
    'down behind a proxy that still accepts, which is one outage and no hot loop',
    async (stage) => {
      const worker = await stage.start(handlers(EVERY));
      await stage.server.kill();
      const before = worker.proxy.traffic().connections;
      await sleep(10_000);
      const connections = worker.proxy.traffic().connections - before;
      const states = worker.events('connection').map((event) => event.state);
      await stage.server.restart();
      await expectResumed(stage, worker);
      expect(connections).toBeLessThan(100);
      expect(states).toEqual(['up', 'down']);
    },
  );

  scenario('silent at start-up, which does not hold the app up for long', async (stage) => {
    const worker = await stage.spawn(handlers(EVERY));
    worker.proxy.silence({ all: true });
    await until(() => worker.proxy.traffic().connections, { timeout: 60_000 });
    const askedAt = Date.now();
    expect(lastAfter(askedAt, [await worker.ready()])).toBeLessThan(20_000);
    worker.proxy.restore();
    worker.proxy.cut();
    await expectResumed(stage, worker);
  });

  scenario('down at start-up', async (stage) => {
    await stage.server.kill();
    const worker = await stage.start(handlers(EVERY), { connection: stage.server.url });
    expect(worker.logs()).toEqual([expect.stringContaining('No connection to Redis')]);
    await stage.server.restart();
    await expectResumed(stage, worker);
  });

  scenario('down at start-up, and handlers get what their app sent meanwhile', async (stage) => {
    await stage.server.kill();
    const worker = await stage.start(handlers(STORED), { connection: stage.server.url });
    const sends = STORED.map((kind) => sendFrom(worker, kind, 'early'));
    await sleep(1_000);
    await stage.server.restart();
    await Promise.all(sends);
    await untilRun(worker, 'finished', STORED, 'early');
  });

  scenario(
    'restarted with its data: waiting, scheduled and unacknowledged messages run once',
    async (stage) => {
      const worker = await stage.start(handlers(EVERY, { actOn: { running: { hold: true } } }));
      await stage.send(STORED, 'running');
      await untilRun(worker, 'started', STORED, 'running');
      await stage.send(STORED, 'waiting');
      await stage.send(STORED, 'scheduled', { delay: 2_000 });
      await stage.server.kill();
      await worker.release();
      await stage.server.restart();
      await untilRun(worker, 'finished', STORED, 'scheduled');
      for (const kind of STORED)
        expect(payloads(worker.runs('started', kind))).toEqual(['running', 'waiting', 'scheduled']);
      await expectResumed(stage, worker);
    },
    PERSISTENT,
  );

  const mishaps: Record<string, (stage: Stage) => Promise<unknown>> = {
    'restarted empty': ({ server }) => server.restart(),
    flushed: ({ client }) => client.flushall(),
    'rid of its scripts': ({ client }) => client.script('FLUSH'),
    'rid of the group': ({ client }) => client.xgroup('DESTROY', 'stream', 'workers'),
    'rid of the streams': ({ client }) => client.del('stream', 'broadcast'),
  };
  for (const [title, mishap] of Object.entries(mishaps)) {
    scenario(`${title}, with handlers idle and then busy`, async (stage) => {
      const worker = await stage.start(handlers(EVERY, { actOn: { job: { hold: true } } }));
      await stage.send(EVERY, 'before');
      await untilRun(worker, 'finished', EVERY, 'before');
      await mishap(stage);
      await stage.send(STORED, 'job');
      await untilRun(worker, 'started', STORED, 'job');
      await mishap(stage);
      await worker.release();
      await expectResumed(stage, worker);
    });
  }

  scenario('rid of streams whose ids then start again from a lower one', async (stage) => {
    const worker = await stage.start(handlers(['stream', 'broadcast']));
    for (const [round, id] of ['500-0', '1-0'].entries()) {
      for (const kind of ['stream', 'broadcast']) {
        await stage.client.del(kind);
        await stage.client.xadd(kind, id, 'round', round);
        await until(() => worker.runs('finished', kind).length > round);
      }
    }
  });

  scenario(
    'out of connections, and a killed worker is still told from a live one',
    async (stage) => {
      const owner = await stage.start(handlers(['list'], { act: { hold: true } }));
      await stage.send(['list'], 'job');
      await untilRun(owner, 'started', ['list'], 'job');
      await stage.client.config('SET', 'maxclients', 1);
      await stage.client.client('KILL', 'TYPE', 'PUBSUB');
      await sleep(3_000);
      await stage.client.config('SET', 'maxclients', 1_000);
      await until(async () => (await stage.client.pubsub('CHANNELS')).length === 1);

      const rival = await stage.start(handlers(['list']));
      const killedAt = Date.now();
      await owner.kill();
      expect(lastAfter(killedAt, await untilRun(rival, 'finished', ['list'], 'job'))).toBeLessThan(
        10_000,
      );
    },
  );
});

describe('a Redis at maxmemory', () => {
  scenario(
    'refuses sends clearly, and a worker that starts then still drains it',
    async (stage) => {
      await Promise.all(range(500).map((n) => stage.send(DURABLE, n)));
      await stage.send(DURABLE, 'bad');
      await stage.send(DURABLE, 'scheduled', { delay: 3_000 });
      await stage.client.config('SET', 'maxmemory', 1);
      for (const kind of DURABLE) {
        await expect(stage.send([kind], 'more')).rejects.toMatchObject({
          message: expect.stringContaining('maxmemory'),
          mayHaveBeenStored: false,
        });
      }

      const worker = await stage.start(
        handlers(DURABLE, { options: { attempts: 2 }, actOn: { bad: { fail: true } } }),
      );
      await untilRun(worker, 'finished', DURABLE, 'scheduled');
      await stage.untilStats(DURABLE, { dead: 1 });
      expect(worker.runs('finished')).toHaveLength(501 * DURABLE.length);

      await stage.client.config('SET', 'maxmemory', 0);
      await stage.send(DURABLE, 'after');
      await untilRun(worker, 'finished', DURABLE, 'after');
      expect(worker.events('fault')).toEqual([]);
    },
  );

  scenario("still moves a killed worker's messages", async (stage) => {
    const owner = await stage.start(handlers(DURABLE, { act: { hold: true } }));
    await stage.send(DURABLE, 'job');
    await untilRun(owner, 'started', DURABLE, 'job');
    await stage.client.config('SET', 'maxmemory', 1);
    await owner.kill();
    await untilRun(await stage.start(handlers(DURABLE)), 'finished', DURABLE, 'job');
    await stage.untilStats(DURABLE);
  });

  scenario(
    'is reported at start-up if it would evict queues, and only then',
    async (stage) => {
      for (const [policy, lines] of [
        ['allkeys-lru', 1],
        ['volatile-lru', 0],
      ] as const) {
        await stage.client.config('SET', 'maxmemory-policy', policy);
        const worker = await stage.start(handlers(DURABLE));
        expect(worker.logs()).toEqual(range(lines).map(() => expect.stringContaining(policy)));
      }
    },
    ['--maxmemory', '100mb'],
  );
});
