import { expect, it } from '@jest/globals';
import { range, useApps } from '../support/app.js';
import { billing, useCli } from '../support/cli.js';
import { useRedis } from '../support/redis.js';

const redis = useRedis();
const start = useApps(redis);
const cli = useCli(redis);

it('clears a queue only behind a question', async () => {
  const { jobs, admin } = await start();
  await jobs.addMany('work', range(600));
  expect(await cli.run('clear', 'work')).toMatchObject({
    code: 2,
    err: expect.stringContaining('600 messages'),
  });
  expect(await admin.stats({ job: 'work' })).toMatchObject({ waiting: 600 });
  expect(await cli.run('clear', 'work', '--yes')).toMatchObject({
    code: 0,
    out: 'Deleted 600 messages of work.\n',
  });
});

it('removes a group or a whole stream behind a question, and what is in use only by force', async () => {
  const { streams, admin } = await start();
  await admin.createGroup(billing);
  await admin.createGroup({ stream: 'orders', group: 'audit' });
  await streams.add('orders', 1);
  expect(await cli.run('remove', 'orders', '--force')).toMatchObject({
    code: 2,
    err: expect.stringContaining('all its groups'),
  });
  expect(await cli.run('remove', 'orders', '-y')).toMatchObject({
    code: 1,
    err: expect.stringContaining('unfinished'),
  });
  expect(await cli.json('remove', 'orders', '-g', 'billing', '--force', '-y')).toMatchObject({
    group: 'billing',
    removed: true,
  });
  expect(await redis.client.xlen('orders')).toBe(1);
  await cli.run('remove', 'orders', '--force', '-y');
  expect(await redis.client.keys('*')).toEqual([]);
});

it("sends a job, and does not take an app's own hash for one", async () => {
  const { jobs } = await start();
  expect(
    await cli.json('send', 'work', '{"n":1}', '--kind', 'job', '--id', 'a', '--key', 'acme'),
  ).toMatchObject({ ids: ['a'] });
  expect(await jobs.get('work', 'a')).toMatchObject({ payload: { n: 1 }, key: 'acme' });
  await redis.client.hset('users', 'a', 1);
  for (const args of [
    ['send', 'users', '1'],
    ['remove', 'users', '--force', '-y'],
  ])
    expect((await cli.run(...args)).err).toContain('which is no queue');
  expect(await redis.client.hgetall('users')).toEqual({ a: '1' });
});
