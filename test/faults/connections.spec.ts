import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect } from '@jest/globals';
import { range } from '../support/app.js';
import {
  DURABLE,
  EVERY,
  handlers,
  lastAfter,
  payloads,
  scenario,
  sendFrom,
  STORED,
  untilRun,
} from '../support/scenario.js';
import { until } from '../support/until.js';

const SEND_TIMEOUT = 10_000;
/** What a loaded machine may add to a promised time. */
const SLACK = 5_000;

const failureOf = (send: Promise<unknown>) =>
  send.then(
    () => ({ at: Date.now(), resolved: true }),
    (error) => ({ at: Date.now(), ...error }),
  );

describe('a half-open connection', () => {
  scenario('is noticed by every source, and subscribers report the gap', async (stage) => {
    const worker = await stage.start(handlers(EVERY));
    const silencedAt = Date.now();
    worker.proxy.silence();
    await stage.send(STORED, 'meanwhile');
    const runs = await untilRun(worker, 'finished', STORED, 'meanwhile');
    expect(lastAfter(silencedAt, runs)).toBeLessThan(15_000 + SLACK);
    const gap = await until(() => worker.events('gap')[0]);
    expect(lastAfter(silencedAt, [gap])).toBeLessThan(15_000 + SLACK);
    expect(gap.subscriptions).toEqual(['channel', 'patter?']);

    await stage.send(EVERY, 'after');
    await untilRun(worker, 'finished', EVERY, 'after');
  });

  scenario('is noticed by a process that only subscribes, and it can send again', async (stage) => {
    const worker = await stage.start(handlers(['channel']));
    const silencedAt = Date.now();
    worker.proxy.silence();
    const gap = await until(() => worker.events('gap')[0], { timeout: 30_000 });
    expect(lastAfter(silencedAt, [gap])).toBeLessThan(15_000 + SLACK);
    const [, , up] = await until(
      () => worker.events('connection').length >= 3 && worker.events('connection'),
    );
    expect(lastAfter(silencedAt, [up])).toBeLessThan(15_000 + SLACK);
    await sendFrom(worker, 'channel', 'after');
    await untilRun(worker, 'finished', ['channel'], 'after');
  });

  scenario('is not suspected after a stall of 20 s, so subscribers miss nothing', async (stage) => {
    const worker = await stage.start(handlers(EVERY, { actOn: { stall: { block: 20_000 } } }));
    await stage.send(['list'], 'stall');
    await untilRun(worker, 'started', ['list'], 'stall');
    await stage.send(EVERY, 'meanwhile');
    await untilRun(worker, 'finished', EVERY, 'meanwhile');
    await stage.untilStats(DURABLE);
    expect(worker.runs('started')).toHaveLength(1 + EVERY.length);
    expect(worker.events('gap')).toEqual([]);
  });

  scenario('is not suspected where the queues are only quiet', async (stage) => {
    const worker = await stage.start(handlers(EVERY));
    await stage.send(EVERY, 'before');
    await untilRun(worker, 'finished', EVERY, 'before');
    await sleep(20_000);
    expect(worker.logs()).toEqual([]);
    // One shared, one for presence, one to subscribe, one to wait on the list, and one on all else.
    expect(worker.proxy.traffic().connections).toBe(5);
  });
});

// A first send loads the script, so that the reply which is lost is that of a command that ran.
describe('a send', () => {
  for (const connection of ['silent', 'cut'] as const) {
    scenario(
      `whose reply is lost on a ${connection} connection is stored once, though it is handled meanwhile`,
      async (stage) => {
        const [sender, worker] = await Promise.all([
          // The silent connection costs 8 s, and the rest of the default is too little for a loaded machine.
          stage.start([], connection === 'silent' ? { sendTimeout: 20_000 } : {}),
          stage.start(handlers(DURABLE)),
        ]);
        for (const kind of DURABLE) {
          await sendFrom(sender, kind, 'first');
          const sentAt = Date.now();
          await Promise.all([
            sender.proxy.swallow({ request: 'once', connection }),
            sendFrom(sender, kind, 'once'),
          ]);
          expect(lastAfter(sentAt, [{ at: Date.now() }])).toBeLessThan(SEND_TIMEOUT + SLACK);
        }
        await stage.untilStats(DURABLE);
        for (const kind of DURABLE)
          expect(payloads(worker.runs('started', kind))).toEqual(['first', 'once']);
      },
    );
  }

  scenario('to a channel whose reply is lost is not repeated, and says so', async (stage) => {
    const [sender, worker] = await Promise.all([
      stage.start([]),
      stage.start(handlers(['channel'])),
    ]);
    await sendFrom(sender, 'channel', 'first');
    void sender.proxy.swallow({ request: 'once' });
    await expect(sendFrom(sender, 'channel', 'once')).rejects.toMatchObject({
      mayHaveBeenStored: true,
    });
    await sendFrom(sender, 'channel', 'last');
    await untilRun(worker, 'finished', ['channel'], 'last');
    expect(payloads(worker.runs('started'))).toEqual(['first', 'once', 'last']);
  });

  for (const isProxied of [false, true]) {
    const where = isProxied ? 'behind a proxy that still accepts' : 'and its port closed';
    scenario(
      `with Redis down ${where} rejects in time as not stored, and is not sent later`,
      async (stage) => {
        const sender = await stage.start([], isProxied ? {} : { connection: stage.server.url });
        await stage.server.kill();
        await until(() => sender.events('connection').some((event) => event.state === 'down'));
        const sentAt = Date.now();
        const failures = await Promise.all(
          EVERY.map((kind) => failureOf(sendFrom(sender, kind, 'late'))),
        );
        expect(lastAfter(sentAt, failures)).toBeLessThan(SEND_TIMEOUT + SLACK);
        expect(failures).toMatchObject(
          EVERY.map(() => ({ name: 'SendError', mayHaveBeenStored: false })),
        );

        await stage.server.restart();
        await Promise.all(DURABLE.map((kind) => sendFrom(sender, kind, 'next')));
        await stage.untilStats(DURABLE, { waiting: 1 });
      },
    );
  }

  scenario('that Redis got and never confirms rejects in time as maybe stored', async (stage) => {
    const sender = await stage.start([]);
    await sendFrom(sender, 'list', 'first');
    const sentAt = Date.now();
    const lost = sender.proxy.swallow({ request: 'unsure', connection: 'silent' });
    const sending = failureOf(sendFrom(sender, 'list', 'unsure'));
    await lost;
    sender.proxy.silence({ all: true });
    const failure = await sending;
    expect(failure).toMatchObject({ name: 'SendError', mayHaveBeenStored: true });
    expect(lastAfter(sentAt, [failure])).toBeLessThan(SEND_TIMEOUT + SLACK);

    sender.proxy.restore();
    sender.proxy.cut();
    await sendFrom(sender, 'list', 'next');
    expect(await stage.client.lrange('list', 0, -1)).toEqual(['"next"', '"unsure"', '"first"']);
  });

  scenario('is refused at once while too many wait, and not after they are gone', async (stage) => {
    await stage.server.kill();
    const mebibyte = Buffer.alloc(1024 * 1024);
    const sends = range(400).map((n) =>
      stage.send([DURABLE[n % 3]!], mebibyte).catch((error) => error),
    );
    const errors = await Promise.all(sends);
    const refused = errors.filter((error) => /already waiting/.test(error.message));
    expect(400 - refused.length).toBeLessThanOrEqual(257);
    expect(errors.filter((error) => error.name !== 'SendError')).toEqual([]);
    expect(refused.filter((error) => error.mayHaveBeenStored)).toEqual([]);

    await stage.server.restart();
    await stage.send(DURABLE, mebibyte);
    await stage.untilStats(DURABLE, { waiting: 1 });
  });

  scenario('keeps its place in the order through many cuts', async (stage) => {
    const worker = await stage.start(handlers(STORED));
    const numbers = range(300);
    for (const n of numbers) {
      const sends = STORED.map((kind) => sendFrom(worker, kind, n));
      if (n % 10 === 0) setTimeout(worker.proxy.cut, (n / 10) % 7);
      await Promise.all(sends);
    }
    await untilRun(worker, 'finished', STORED, 299);
    await stage.untilStats(DURABLE);
    for (const kind of ['stream', 'list', 'broadcast'])
      expect([kind, ...payloads(worker.runs('started', kind))]).toEqual([kind, ...numbers]);
    expect(payloads(worker.runs('started', 'delayed')).sort((a, b) => a - b)).toEqual(numbers);
  });
});

describe('a lost reply', () => {
  for (const connection of ['silent', 'cut'] as const) {
    scenario(
      `to a read on a ${connection} connection strands nothing and spends no attempt`,
      async (stage) => {
        await Promise.all(
          STORED.map(async (kind) => {
            const worker = await stage.start(handlers([kind]));
            const sentAt = Date.now();
            // The first is the blocked command that wakes the worker, if there is one; the second reads.
            const losses = range(kind === 'delayed' ? 1 : 2).map(() =>
              worker.proxy.swallow({ reply: 'precious', connection }),
            );
            await stage.send([kind], 'precious');
            const runs = await untilRun(worker, 'finished', [kind], 'precious');
            await Promise.all(losses);
            expect(lastAfter(sentAt, runs)).toBeLessThan(25_000);
            await worker.close();
            expect(worker.runs('started')).toMatchObject([{ attempt: 1 }]);
          }),
        );
        await stage.untilStats(DURABLE);
      },
    );
  }

  scenario('to a read in a backlog strands nothing, and keeps the order', async (stage) => {
    const numbers = range(3_000).map((n) => `n${n}.`);
    await Promise.all(numbers.map((payload) => stage.send(['stream', 'list'], payload)));
    const worker = await stage.spawn(handlers(['stream', 'list']));
    await Promise.all(
      ['n700.', 'n1500.', 'n2300.'].map((reply) => worker.proxy.swallow({ reply })),
    );
    await stage.untilStats(['stream', 'list']);
    for (const kind of ['stream', 'list'])
      expect(payloads(worker.runs('started', kind))).toEqual(numbers);
  });

  scenario('to a retry spends one attempt, not two', async (stage) => {
    const worker = await stage.start(
      handlers(DURABLE, { act: { fail: true }, options: { attempts: 2 } }),
    );
    for (const kind of DURABLE) {
      await Promise.all([
        worker.proxy.swallow({ request: 'Told to fail' }),
        stage.send([kind], 'job'),
      ]);
      await stage.untilStats([kind], { dead: 1 });
      expect(worker.runs('started', kind).map((run) => run.attempt)).toEqual([1, 2]);
    }
  });

  scenario('to a dead letter does not hide it from the log', async (stage) => {
    const worker = await stage.start(handlers(DURABLE, { act: { fail: 'unrecoverable' } }));
    for (const kind of DURABLE) {
      await Promise.all([
        worker.proxy.swallow({ request: 'Told to fail' }),
        stage.send([kind], 'job'),
      ]);
    }
    await stage.untilStats(DURABLE, { dead: 1 });
    await worker.close();
    expect(
      worker
        .events('dead-lettered')
        .map((event) => event.handler)
        .sort(),
    ).toEqual(DURABLE.toSorted());
  });
});
