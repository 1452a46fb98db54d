import { describe, expect, it } from '@jest/globals';
import { OnStreamMessage } from 'nestjs-redis-mq';
import { untilStats } from '../contract/durability.js';
import { handler, useApps } from '../support/app.js';
import { useRedis } from '../support/redis.js';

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

    it('keeps the letter if its entry is gone', async () => {
      const { app, id } = await withDeadLetter(0);
      await redis.client.xdel('orders', id);
      await app.admin.rewindGroup(target, 'beginning');
      expect(await app.admin.deadLetters(target)).toMatchObject([{ id, payload: 1 }]);
    });
  },
);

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
