import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect } from '@jest/globals';
import {
  DURABLE,
  handlers,
  lastAfter,
  PERSISTENT,
  scenario,
  type Stage,
  targets,
  untilRun,
} from '../support/scenario.js';
import { until } from '../support/until.js';
import type { Worker } from '../support/worker.js';

const LEASE = 30_000;
/** Proves that the lease did not decide, and leaves a loaded machine room. */
const WELL_WITHIN_LEASE = LEASE / 3;
/** Longer than any worker waits before it takes over from one that it thinks dead. */
const TIME_TO_STEAL = 6_000;

/** One worker in the middle of a message from each source, and an idle one beside it. */
async function ownerAndRival(stage: Stage, act = {}) {
  const owner = await stage.start(handlers(DURABLE, { act: { hold: true, ...act } }));
  await stage.send(DURABLE, 'job');
  await untilRun(owner, 'started', DURABLE, 'job');
  return { owner, rival: await stage.start(handlers(DURABLE)) };
}

async function expectKept(stage: Stage, owner: Worker, rival: Worker) {
  await owner.release();
  await stage.untilStats(DURABLE);
  expect(rival.runs('started')).toEqual([]);
  expect(owner.runs('aborted')).toEqual([]);
  expect(owner.runs('started')).toHaveLength(DURABLE.length);
}

describe('a worker that lost its lease', () => {
  scenario(
    'by dying while Redis was down is replaced once the lease ends',
    async (stage) => {
      const { owner, rival } = await ownerAndRival(stage);
      await stage.server.kill();
      await owner.kill();
      await stage.server.restart();
      const backAt = Date.now();
      const runs = await untilRun(rival, 'finished', DURABLE, 'job');
      expect(lastAfter(backAt, runs)).toBeLessThan(LEASE + WELL_WITHIN_LEASE);
    },
    PERSISTENT,
  );

  scenario('by standing still past it is aborted, and cannot retry', async (stage) => {
    const { owner, rival } = await ownerAndRival(stage, { fail: true });
    const stoppedAt = Date.now();
    owner.signal('SIGSTOP');
    const runs = await untilRun(rival, 'finished', DURABLE, 'job');
    expect(lastAfter(stoppedAt, runs)).toBeGreaterThan(20_000);

    owner.signal('SIGCONT');
    await untilRun(owner, 'aborted', DURABLE, 'job');
    await owner.release();
    await untilRun(owner, 'failed', DURABLE, 'job');
    await owner.close();
    await stage.untilStats(DURABLE);
    expect(owner.events('lease-lost')).toHaveLength(DURABLE.length);
    expect(owner.events('retried')).toEqual([]);
    expect(rival.runs('started')).toHaveLength(DURABLE.length);
  });

  for (const fail of [true, 'unrecoverable', false] as const) {
    const verb = fail === true ? 'retry' : fail ? 'dead-letter' : 'acknowledge';
    scenario(`cannot ${verb} the message of its new owner, even before it knows`, async (stage) => {
      const owner = await stage.start(handlers(DURABLE, { act: { hold: true, fail } }));
      await stage.send(DURABLE, 'job');
      await untilRun(owner, 'started', DURABLE, 'job');
      const heir = await stage.start(handlers(DURABLE, { act: { hold: true } }));
      owner.proxy.refuse();
      await untilRun(heir, 'started', DURABLE, 'job');

      await owner.release();
      owner.proxy.restore();
      await owner.close();
      await stage.untilStats(DURABLE, { active: 1 });
      expect([...owner.events('retried'), ...owner.events('dead-lettered')]).toEqual([]);
      await heir.release();
      await stage.untilStats(DURABLE);
      expect(heir.runs('started')).toHaveLength(DURABLE.length);
      expect(heir.runs('aborted')).toEqual([]);
      for (const kind of DURABLE) expect(await stage.admin.deadLetters(targets[kind])).toEqual([]);
    });
  }
});

describe('a live worker keeps its messages', () => {
  scenario('while its handlers run for longer than the lease', async (stage) => {
    const { owner, rival } = await ownerAndRival(stage);
    await sleep(LEASE + TIME_TO_STEAL);
    await expectKept(stage, owner, rival);
  });

  scenario('while its event loop is blocked for 20 s', async (stage) => {
    const { owner, rival } = await ownerAndRival(stage);
    await owner.block(20_000);
    await sleep(TIME_TO_STEAL);
    await expectKept(stage, owner, rival);
    await rival.close();
    await stage.send(DURABLE, 'next');
    await untilRun(owner, 'finished', DURABLE, 'next');
  });

  scenario('through a short disconnect', async (stage) => {
    const { owner, rival } = await ownerAndRival(stage);
    owner.proxy.refuse();
    await sleep(300);
    owner.proxy.restore();
    await sleep(TIME_TO_STEAL);
    await expectKept(stage, owner, rival);
  });

  scenario('while its connection is half-open', async (stage) => {
    const { owner, rival } = await ownerAndRival(stage);
    owner.proxy.silence();
    await until(() => owner.events('connection').length >= 3, { timeout: LEASE });
    await sleep(TIME_TO_STEAL);
    await expectKept(stage, owner, rival);
  });

  scenario('while Redis stands still for 12 s', async (stage) => {
    const { owner, rival } = await ownerAndRival(stage);
    process.kill(stage.server.pid, 'SIGSTOP');
    await sleep(12_000);
    process.kill(stage.server.pid, 'SIGCONT');
    await sleep(TIME_TO_STEAL);
    await expectKept(stage, owner, rival);
  });

  scenario(
    'through a restart of Redis',
    async (stage) => {
      const { owner, rival } = await ownerAndRival(stage);
      await stage.server.kill();
      await stage.server.restart();
      await sleep(TIME_TO_STEAL);
      await expectKept(stage, owner, rival);
    },
    PERSISTENT,
  );

  scenario(
    'through a restart of Redis that it is slow to notice',
    async (stage) => {
      const { owner, rival } = await ownerAndRival(stage);
      // A machine that loses power closes no connection.
      owner.proxy.silence();
      await stage.server.kill();
      await stage.server.restart();
      await until(() => owner.events('connection').length >= 3, { timeout: LEASE });
      await expectKept(stage, owner, rival);
    },
    PERSISTENT,
  );

  scenario(
    'through a restart of Redis while its event loop is blocked',
    async (stage) => {
      const { owner, rival } = await ownerAndRival(stage);
      owner.signal('SIGSTOP');
      await stage.server.restart();
      await sleep(8_000);
      owner.signal('SIGCONT');
      await expectKept(stage, owner, rival);
    },
    PERSISTENT,
  );
});

describe("a killed worker's messages run elsewhere long before the lease ends", () => {
  async function expectTakeover(owner: Worker, rival: Worker, payload = 'job') {
    const killedAt = Date.now();
    await owner.kill();
    const runs = await untilRun(rival, 'finished', DURABLE, payload);
    expect(lastAfter(killedAt, runs)).toBeLessThan(WELL_WITHIN_LEASE);
    return runs;
  }

  scenario('on a worker that is running', async (stage) => {
    const { owner, rival } = await ownerAndRival(stage);
    const runs = await expectTakeover(owner, rival);
    expect(runs.map((run) => run.attempt)).toEqual(DURABLE.map(() => 2));
    await stage.untilStats(DURABLE);
    expect(rival.events('recovered').map((event) => event.count)).toEqual(DURABLE.map(() => 1));
  });

  scenario('on its replacement', async (stage) => {
    const owner = await stage.start(handlers(DURABLE, { act: { hold: true } }));
    await stage.send(DURABLE, 'job');
    await untilRun(owner, 'started', DURABLE, 'job');
    await owner.kill();
    const heir = await stage.start(handlers(DURABLE));
    const bootedAt = Date.now();
    const runs = await untilRun(heir, 'finished', DURABLE, 'job');
    expect(lastAfter(bootedAt, runs)).toBeLessThan(WELL_WITHIN_LEASE);
  });

  scenario(
    'when both have reconnected before',
    async (stage) => {
      const { owner, rival } = await ownerAndRival(stage);
      await stage.server.restart();
      await sleep(TIME_TO_STEAL);
      await expectTakeover(owner, rival);
    },
    PERSISTENT,
  );

  scenario('when it had only just registered again after a flush', async (stage) => {
    const owner = await stage.start(handlers(DURABLE, { act: { hold: true } }));
    const rival = await stage.start(handlers(DURABLE));
    rival.signal('SIGSTOP');
    await stage.client.flushall();
    await stage.send(DURABLE, 'job');
    await untilRun(owner, 'started', DURABLE, 'job');
    rival.signal('SIGCONT');
    await expectTakeover(owner, rival);
  });
});
