import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect } from '@jest/globals';
import {
  DURABLE,
  EVERY,
  handlers,
  lastAfter,
  scenario,
  sendFrom,
  type Stage,
  untilRun,
} from '../support/scenario.js';
import { until } from '../support/until.js';
import type { Worker } from '../support/worker.js';

/** What a loaded machine may add. Less than any of the library's timers that could linger. */
const SLACK = 3_000;
const DEFAULT_TIMEOUT = 25_000;
const SHORT_TIMEOUT = 2_000;

async function expectCleanExit(worker: Worker, timeout: number) {
  const askedAt = Date.now();
  await worker.close();
  const closedAt = Date.now();
  expect(lastAfter(askedAt, [{ at: closedAt }])).toBeLessThan(timeout + SLACK);
  await until(worker.hasExited, { timeout: SLACK });
  expect(await worker.exited).toBe(0);
  expect(worker.stderr()).toBe('');
}

type Proxied = Awaited<ReturnType<Stage['start']>>;

const states: Record<string, (stage: Stage, worker: Proxied) => unknown> = {
  up: () => {},
  down: ({ server }) => server.kill(),
  'behind a proxy that resets': (_, { proxy }) => proxy.refuse(),
  silent: (_, { proxy }) => proxy.silence({ all: true }),
  'silent to new connections too': async (_, { proxy }) => {
    proxy.silence({ all: true });
    const before = proxy.traffic().connections;
    proxy.cut();
    await until(() => proxy.traffic().connections > before);
  },
};

describe('close() ends in time and the process exits by itself', () => {
  scenario(
    'under the default timeout, with handlers that never end and Redis silent',
    async (stage) => {
      const worker = await stage.start(handlers(EVERY, { act: { hold: true } }));
      await stage.send(EVERY, 'job');
      await untilRun(worker, 'started', EVERY, 'job');
      worker.proxy.silence({ all: true });
      await expectCleanExit(worker, DEFAULT_TIMEOUT);
      expect(worker.runs('aborted')).toHaveLength(EVERY.length);
    },
  );

  for (const [state, enter] of Object.entries(states)) {
    const connect = (stage: Stage) => (state === 'down' ? { connection: stage.server.url } : {});

    scenario(`with Redis ${state}, when idle`, async (stage) => {
      const worker = await stage.start(handlers(EVERY), connect(stage));
      await enter(stage, worker);
      // With nothing to finish, at most one silent command is waited for.
      await expectCleanExit(worker, state.startsWith('silent') ? DEFAULT_TIMEOUT : 0);
    });

    scenario(`with Redis ${state}, amid handlers, acknowledgements and sends`, async (stage) => {
      const config = handlers(EVERY, {
        options: { concurrency: 2 },
        act: { hold: true },
        actOn: { brief: { sleep: 1_000 } },
      });
      const worker = await stage.start(config, {
        shutdownTimeout: SHORT_TIMEOUT,
        ...connect(stage),
      });
      await worker.call('ListProducer', 'push', 'list', 'far off', { delay: 3_600_000 });
      await Promise.all([stage.send(EVERY, 'endless'), stage.send(EVERY, 'brief')]);
      await untilRun(worker, 'started', EVERY, 'brief');
      await enter(stage, worker);
      const sends = Promise.allSettled(EVERY.map((kind) => sendFrom(worker, kind, 'last')));
      await expectCleanExit(worker, SHORT_TIMEOUT);
      const outcomes = (await sends).map((send) =>
        send.status === 'rejected' ? send.reason.name : 'sent',
      );
      expect(outcomes).toEqual(EVERY.map(() => (state === 'up' ? 'sent' : 'SendError')));
    });
  }

  scenario('with Redis never up', async (stage) => {
    await stage.server.kill();
    await expectCleanExit(await stage.start(handlers(EVERY), { connection: stage.server.url }), 0);
  });

  scenario('with Redis silent from the start', async (stage) => {
    const worker = await stage.spawn(handlers(EVERY), { shutdownTimeout: SHORT_TIMEOUT });
    worker.proxy.silence({ all: true });
    await worker.ready();
    await expectCleanExit(worker, SHORT_TIMEOUT);
  });

  scenario('with Redis back in time for the last acknowledgements', async (stage) => {
    const worker = await stage.start(handlers(DURABLE, { act: { hold: true } }));
    await stage.send(DURABLE, 'job');
    await untilRun(worker, 'started', DURABLE, 'job');
    worker.proxy.refuse();
    await worker.release();
    const exit = expectCleanExit(worker, DEFAULT_TIMEOUT);
    await sleep(2_000);
    worker.proxy.restore();
    await exit;
    await stage.untilStats(DURABLE);
  });
});
