import { describe, expect, it } from '@jest/globals';
import { OnStreamMessage } from 'nestjs-redis-mq';
import { handler, range, useApps } from '../support/app.js';
import { useRedis } from '../support/redis.js';
import { untilStats } from '../support/stats.js';
import { until } from '../support/until.js';

const redis = useRedis();
const start = useApps(redis);
const target = { stream: 'orders', group: 'g' };

describe.each([{}, { ordered: true }])(
  'rewinding a group with %j over a dead letter',
  (options) => {
    /** Runs one message until it is dead. From then on, only its first `failures` runs fail. */
    async function withDeadLetter(failures: number) {
      const attempts: number[] = [];
      const on = OnStreamMessage('orders', { group: 'g', attempts: 3, backoff: 0, ...options });
      const handle = (_, { attempt }) => {
        if (attempts.push(attempt) <= 3 + failures) throw new Error('No');
      };
      const app = await start({ providers: [handler(on, handle)] });
      const id = await app.streams.add('orders', 1);
      await untilStats(app, target, { dead: 1 });
      await app.admin.pause(target);
      return { app, id, attempts };
    }

    it('makes it a waiting message, which runs afresh', async () => {
      const { app, attempts } = await withDeadLetter(1);
      await app.admin.rewindGroup(target, 'beginning');
      await untilStats(app, target, { waiting: 1 });
      await app.admin.resume(target);
      await untilStats(app, target);
      expect(attempts).toEqual([1, 2, 3, 1, 2]);
    });

    it.each([0, 1])('does so after a raw SETID too, with %i more failures', async (failures) => {
      const { app, attempts } = await withDeadLetter(failures);
      await redis.client.xgroup('SETID', 'orders', 'g', '0');
      await app.admin.resume(target);
      await untilStats(app, target);
      expect(attempts.slice(3)).toEqual([1, 2].slice(0, failures + 1));
      expect(await redis.client.keys('*:g:[rb][eo][cd]*')).toEqual([]);
    });

    it('brings the letter back if the group moves on, or its entry is trimmed, before it is read', async () => {
      const { app, id } = await withDeadLetter(0);
      const [letter] = await app.admin.deadLetters(target);
      await app.admin.rewindGroup(target, 'beginning');
      await app.admin.rewindGroup(target, 'latest');
      expect(await app.admin.deadLetters(target)).toEqual([letter]);

      await app.admin.rewindGroup(target, 'beginning');
      await redis.client.xdel('orders', id);
      await app.streams.add('orders', 2);
      await app.admin.resume(target);
      await untilStats(app, target, { dead: 1 });
      expect(await app.admin.deadLetters(target)).toEqual([letter]);
    });

    it('keeps the letter if its entry is gone', async () => {
      const { app, id } = await withDeadLetter(0);
      await redis.client.xdel('orders', id);
      await app.admin.rewindGroup(target, 'beginning');
      expect(await app.admin.deadLetters(target)).toMatchObject([{ id, payload: 1 }]);
    });
  },
);

it.each([{ backoff: 60_000 }, { atMostOnce: true }])(
  'runs each failed entry once when a group with %j is rewound as it reads',
  async (options) => {
    const successes: number[] = [];
    let isBroken = true;
    const on = OnStreamMessage('orders', { group: 'g', concurrency: 50, ...options });
    const app = await start({
      providers: [
        handler(on, (n) => (isBroken ? Promise.reject(new Error('No')) : successes.push(n))),
      ],
    });
    await app.streams.addMany('orders', range(2_000));
    await untilStats(app, target, { ['backoff' in options ? 'retrying' : 'dead']: 2_000 });
    isBroken = false;
    await Promise.all([
      app.admin.rewindGroup(target, 'beginning'),
      app.streams.add('orders', 2_000),
    ]);
    await until(() => successes.length > 2_000);
    await untilStats(app, target);
    expect(successes.filter((n) => n < 2_000)).toEqual(range(2_000));
  },
);

it('replays a key in order, though its lane waited for a retry', async () => {
  const runs: string[] = [];
  const on = OnStreamMessage('orders', { group: 'g', ordered: true, backoff: 60_000 });
  const handle = (n, { attempt }) =>
    runs.push(`${n} on try ${attempt}`) === 3 && Promise.reject(new Error('No'));
  const app = await start({ providers: [handler(on, handle)] });
  await app.streams.addMany('orders', [1, 2, 3, 4], { key: 'k' });
  await untilStats(app, target, { retrying: 1, waiting: 1 });
  await app.admin.rewindGroup(target, 'beginning');
  await untilStats(app, target);
  expect(runs.slice(3)).toEqual([1, 2, 3, 4].map((n) => `${n} on try 1`));
});

it('runs a redriven letter once if the group is rewound over it', async () => {
  let runs = 0;
  const on = OnStreamMessage('orders', { group: 'g', attempts: 1 });
  const app = await start({
    providers: [handler(on, () => ++runs === 1 && Promise.reject(new Error()))],
  });
  await app.streams.add('orders', 1);
  await untilStats(app, target, { dead: 1 });
  await app.admin.pause(target);
  await app.admin.redrive(target);
  await app.admin.rewindGroup(target, 'beginning');
  await untilStats(app, target, { waiting: 1 });
  await app.admin.resume(target);
  await untilStats(app, target);
  expect(runs).toBe(2);
});
