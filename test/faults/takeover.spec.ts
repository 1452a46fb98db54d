import { describe, expect } from '@jest/globals';
import { range } from '../support/app.js';
import {
  DURABLE,
  handlers,
  payloads,
  PERSISTENT,
  scenario,
  targets,
  untilRun,
} from '../support/scenario.js';
import { until } from '../support/until.js';

const ordered = (options = {}, rest = {}) =>
  handlers(['stream'], { options: { ordered: true, concurrency: 8, ...options }, ...rest });

describe('after kills from outside', () => {
  for (const kind of DURABLE) {
    scenario(`suspects of a ${kind} keep no other message from its slot`, async (stage) => {
      const config = handlers([kind], {
        options: { concurrency: 50, attempts: 2 },
        act: { hold: true },
      });
      await Promise.all(range(50).map((n) => stage.send([kind], n)));
      for (const _ of range(2)) {
        const worker = await stage.start(config);
        await until(() => worker.runs('started').length === 50);
        await worker.kill();
      }
      const worker = await stage.start(config);
      await until(() => worker.runs('started').length > 0);
      await Promise.all(range(100).map((n) => stage.send([kind], 100 + n)));
      await until(() => worker.runs('started').length === 50);
      expect(payloads(worker.runs('started')).filter((n) => n >= 100).length).toBeGreaterThan(35);
      await worker.release();
      await stage.untilStats([kind]);
    });

    scenario(`each message of a ${kind} still has all its attempts`, async (stage) => {
      const options = { concurrency: 20, attempts: 2, backoff: 0 };
      await Promise.all(range(20).map((n) => stage.send([kind], n)));
      const first = await stage.start(handlers([kind], { options, act: { hold: true } }));
      await until(() => first.runs('started').length === 20);
      await first.kill();

      const second = await stage.start(handlers([kind], { options, act: { fail: true } }));
      await stage.untilStats([kind], { dead: 20 });
      const attemptsOf = (n) =>
        second.runs('started').flatMap((run) => (run.payload === n ? run.attempt : []));
      expect(range(20).map(attemptsOf)).toEqual(range(20).map(() => [2, 3]));
    });
  }

  scenario('the keys of an ordered group all go on at once', async (stage) => {
    const config = ordered({ lease: 2_000 }, { act: { hold: true } });
    for (const n of range(8)) await stage.send(['stream'], n, { key: n });
    for (const _ of range(3)) {
      const worker = await stage.start(config);
      await until(() => worker.runs('started').length === 8);
      const times = worker.runs('started').map(({ at }) => at);
      // Isolated, they would start a second or more apart.
      expect(Math.max(...times) - Math.min(...times)).toBeLessThan(6_000);
      await worker.kill();
    }
  });

  scenario('batches go on between the suspects', async (stage) => {
    const config = (act) => handlers(['list'], { options: { batch: { size: 20 } }, act });
    await Promise.all(range(20).map((n) => stage.send(['list'], n)));
    for (const _ of range(2)) {
      const worker = await stage.start(config({ hold: true }));
      await until(() => worker.runs('started').length > 0);
      await worker.kill();
    }
    const worker = await stage.start(config({ sleep: 100 }));
    await until(() => worker.runs('started').length > 0);
    await Promise.all(range(20).map((n) => stage.send(['list'], 100 + n)));
    await stage.untilStats(['list']);
    expect(payloads(worker.runs('started')).flat().at(-1)).toBeLessThan(20);
  });
});

describe('an ordered worker that is cut off', () => {
  scenario('keeps its keys within its lease, so order holds', async (stage) => {
    for (const n of range(8)) await stage.send(['stream'], n, { key: n % 4 });
    const first = await stage.start(ordered({}, { act: { hold: true } }));
    await until(() => first.runs('started').length === 4);
    const witness = await stage.start(ordered());
    // A plain message of a worker that is cut off at the same moment shows how long a takeover takes.
    const plain = await stage.start(handlers(['delayed'], { act: { hold: true } }));
    await stage.send(['delayed'], 'plain');
    await untilRun(plain, 'started', ['delayed'], 'plain');
    first.proxy.refuse();
    plain.proxy.refuse();
    await untilRun(await stage.start(handlers(['delayed'])), 'finished', ['delayed'], 'plain');
    first.proxy.restore();

    expect([witness.runs('started'), first.runs('aborted')]).toEqual([[], []]);
    await first.release();
    await stage.untilStats(['stream']);
    expect([...first.runs('started'), ...witness.runs('started')]).toHaveLength(8);
  });

  scenario('aborts before another worker starts its message', async (stage) => {
    await stage.send(['stream'], 'job', { key: 'k' });
    const first = await stage.start(ordered({ lease: 3_000 }, { act: { hold: true } }));
    await untilRun(first, 'started', ['stream'], 'job');
    const second = await stage.start(ordered({ lease: 3_000 }));
    first.proxy.refuse();
    const [run] = await untilRun(second, 'started', ['stream'], 'job');
    expect(first.runs('aborted')[0]!.at).toBeLessThan(run!.at);
    expect(run!.attempt).toBe(2);
  });

  scenario('by a blocked event loop keeps its message if nobody has taken over', async (stage) => {
    await stage.send(['stream'], 'job', { key: 'k' });
    const act = { block: 4_000, sleep: 20 };
    const worker = await stage.start(ordered({ lease: 4_000 }, { act }));
    await stage.untilStats(['stream']);
    expect(worker.runs('finished')).not.toEqual([]);
  });

  scenario('runs it again by itself if nobody else has, with no attempt spent', async (stage) => {
    await stage.send(['stream'], 'job', { key: 'k' });
    const worker = await stage.start(
      ordered({ lease: 2_000, attempts: 1 }, { act: { hold: true } }),
    );
    await untilRun(worker, 'started', ['stream'], 'job');
    worker.proxy.refuse();
    await untilRun(worker, 'aborted', ['stream'], 'job');
    await worker.release();
    worker.proxy.restore();
    await stage.untilStats(['stream']);
    expect(worker.runs('started').map(({ attempt }) => attempt)).toEqual([1, 2]);
  });
});

scenario(
  'a process that starts after a restart of Redis gives a live worker time to come back',
  async (stage) => {
    const slow = await stage.start(handlers(DURABLE, { act: { hold: true } }));
    await stage.send(DURABLE, 'job');
    await untilRun(slow, 'started', DURABLE, 'job');
    slow.proxy.refuse();
    await stage.server.restart();

    const fresh = await stage.start(handlers(DURABLE));
    // Six heartbeats are twice what a takeover needs.
    const heartbeats = new Set<string>();
    await until(
      async () =>
        heartbeats.add((await stage.client.hvals('list:mq{list}:workers')).sort().join()).size > 6,
    );
    slow.proxy.restore();
    await slow.release();
    await stage.untilStats(DURABLE);
    expect(fresh.runs('started')).toEqual([]);
  },
  PERSISTENT,
);

for (const released of [false, true]) {
  const others = released ? 'released' : 'current';
  scenario(
    `an ordered worker waits for ${others} workers that are not, and orders what they leave`,
    async (stage) => {
      const unordered = handlers(['stream'], {
        options: { concurrency: 4, backoff: 0 },
        act: { hold: true },
      });
      const old = await stage.start(
        unordered,
        { shutdownTimeout: 300 },
        { released: released && 'a742f14' },
      );
      const worker = await stage.start(ordered({}, { act: { sleep: 5 } }));
      await until(() => worker.logs().some((line) => line.includes('waits until they have left')));
      for (const n of range(12)) await stage.send(['stream'], n, { key: 'k' });
      await until(() => old.runs('started').length === 4);
      expect(worker.runs('started')).toEqual([]);

      await old.close();
      await stage.untilStats(['stream']);
      const [started, finished] = [worker.runs('started'), worker.runs('finished')];
      expect(payloads(started)).toEqual(range(12));
      expect(started.slice(1).every((run, at) => run.at >= finished[at]!.at)).toBe(true);
    },
  );
}

scenario(
  'an ordered worker shares a group with a released one that is ordered too',
  async (stage) => {
    const config = ordered({ concurrency: 2 }, { act: { hold: true } });
    const workers = [
      await stage.start(config, {}, { released: 'a742f14' }),
      await stage.start(config),
    ];
    for (const n of range(4)) await stage.send(['stream'], n, { key: n });
    await until(() => workers.every((worker) => worker.runs('started').length === 2));
    await Promise.all(workers.map((worker) => worker.release()));
    await stage.untilStats(['stream']);
  },
);

describe("another program's", () => {
  const failing = handlers(['stream'], {
    options: { backoff: 1_500 },
    actOn: { job: { fail: true } },
  });

  for (const acknowledges of [true, false]) {
    scenario(
      `XAUTOCLAIM makes a retry its own, ${acknowledges ? 'acknowledged' : 'pending'}`,
      async (stage) => {
        await stage.send(['stream'], 'job');
        const worker = await stage.start(failing);
        await stage.untilStats(['stream'], { retrying: 1 });
        await stage.admin.pause(targets.stream);
        const [, [id]]: any = await stage.client.xautoclaim(
          'stream',
          'workers',
          'other',
          0,
          '0',
          'JUSTID',
        );
        if (acknowledges) await stage.client.xack('stream', 'workers', id);
        await stage.admin.resume(targets.stream);
        await stage.untilStats(['stream'], { active: acknowledges ? 0 : 1 });
        expect(worker.runs('started')).toHaveLength(1);
      },
    );
  }

  scenario('DELCONSUMER of the ledger loses no retry', async (stage) => {
    await stage.send(['stream'], 'job');
    const worker = await stage.start(failing);
    await stage.untilStats(['stream'], { retrying: 1 });
    await stage.client.xgroup('DELCONSUMER', 'stream', 'workers', 'mq:ledger');
    await until(() => worker.runs('started').length === 3);
    expect(worker.runs('started').map(({ attempt }) => attempt)).toEqual([1, 2, 3]);
  });
});

scenario('a shutdown logs its wait, and each message that it aborts', async (stage) => {
  const worker = await stage.start(
    handlers(['list'], { options: { concurrency: 2 }, act: { hold: true } }),
    { shutdownTimeout: 600 },
  );
  for (const n of range(2)) await stage.send(['list'], n);
  await until(() => worker.runs('started').length === 2);
  await worker.close();
  expect(worker.logs()).toEqual([
    expect.stringMatching(/^list: shutdown waits up to \d+ ms for running messages: 2/),
    ...worker
      .runs('started')
      .map(({ id }) => expect.stringContaining(`${id} outlasted shutdownTimeout`)),
  ]);
});
