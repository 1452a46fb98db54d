import { expect, it } from '@jest/globals';
import { gate, range, useApps } from '../support/app.js';
import { callsOf } from '../support/commands.js';
import { working } from '../support/jobs.js';
import { useRedis } from '../support/redis.js';
import { until } from '../support/until.js';

const redis = useRedis();
const start = useApps(redis);
const turns = 'work:mq{work}:turns';

it.each([0, -(2 ** 21), 2 ** 21])(
  'keeps the turns of priority %i in order after billions of them',
  async (priority) => {
    const app = await start();
    const keys = range(3_500).reverse();
    await Promise.all(
      [0, 1].flatMap(() => keys.map((key) => app.jobs.add('work', key, { key, priority }))),
    );
    const lines = await redis.client.zrange(turns, 0, -1);
    await Promise.all(lines.map((line) => redis.client.zincrby(turns, 2 ** 31 - 3_600, line)));
    const seen: number[] = [];
    await start(working((key) => void seen.push(key), { concurrency: 50 }));
    await until(() => seen.length === 7_000);
    expect(seen).toEqual([...keys, ...keys]);
  },
);

it('starts the job of a quiet key next, behind 50,000 of a noisy one', async () => {
  const app = await start();
  await app.jobs.addMany('work', range(50_000), { key: 'noisy' });
  await app.jobs.add('work', 'quiet', { key: 'quiet' });
  const seen: unknown[] = [];
  await start(working((payload) => void seen.push(payload)));
  await until(() => seen.length > 2);
  expect(seen.slice(0, 3)).toEqual([0, 'quiet', 1]);
});

it('starts the retry of a key that is due behind 250 retries of a key at its limit', async () => {
  const app = await start();
  const due = 'work:mq{work}:due';
  const fail = () => Promise.reject(new Error('No'));
  const failing = await app.workers.start({ job: 'work' }, fail, { backoff: () => 600_000 });
  await app.jobs.addMany('work', Array(250).fill('a'), { key: 'a' });
  await app.jobs.add('work', 'b', { key: 'b' });
  await until(async () => (await redis.client.zcard(due)) === 251);
  await failing.stop();
  const tokens = (await redis.client.zrange(due, 0, -1)).toSorted();
  await redis.client.zadd(due, ...tokens.flatMap((token, at) => [at + 1, token]));

  const { open, opened } = gate();
  let scripts = 0;
  await redis.client.config('RESETSTAT');
  const handle = async (key: string) => {
    if (key === 'b') scripts = await callsOf(redis, 'evalsha');
    await opened;
  };
  await app.workers.start({ job: 'work' }, handle, { concurrency: 10, perKey: { concurrency: 1 } });
  // A worker that slept until its next poll would have sent many more scripts by then.
  expect(await until(() => scripts)).toBeLessThan(16);
  open();
});
