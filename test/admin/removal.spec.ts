import { describe, expect, it } from '@jest/globals';
import {
  JobNotFoundError,
  OnDeadLetter,
  OnListItem,
  OnStreamMessage,
  UnrecoverableError,
} from 'nestjs-redis-mq';
import { gate, handler, range, useApps } from '../support/app.js';
import { working } from '../support/jobs.js';
import { lastingKeys } from '../support/keys.js';
import { useRedis } from '../support/redis.js';
import { sources } from '../support/sources.js';
import { untilStats } from '../support/stats.js';
import { until } from '../support/until.js';

const redis = useRedis();
const start = useApps(redis);

describe.each(sources.filter(({ target }) => target))('removing $title', (source) => {
  const target = source.target!;
  const { group: _, ...whole }: any = target;

  it('by force leaves no key, and touches no other queue', async () => {
    const handle = (n) =>
      n < 2 && Promise.reject(n === 0 ? new UnrecoverableError('No') : new Error('Later'));
    const on = source.on({ backoff: 600_000, rateLimit: { max: 99, per: 600_000 } });
    const failing = () => Promise.reject(new Error('Later'));
    const worker = await start({
      providers: [
        handler(on, handle),
        handler(OnDeadLetter(target, { backoff: 600_000 }), failing),
      ],
    });
    for (const n of range(3)) await source.send(worker, n);
    await until(() => worker.events.filter(({ type }) => type === 'retried').length === 2);
    await untilStats(worker, target, { retrying: 1, dead: 1 });
    await worker.close();
    const app = await start();
    await source.send(app, 'later', { delay: 600_000 });
    await source.send(
      app,
      'once',
      source.deduplicates ? { deduplicate: { id: 1, window: 600_000 } } : {},
    );
    await redis.client.set('jobs:mine', 1);
    expect(await app.admin.remove(whole, { force: true })).toBe(true);
    expect(await lastingKeys(redis.client)).toEqual(['jobs:mine']);
  });

  it('needs no force once all is handled', async () => {
    const worker = await start({ providers: [handler(source.on(), () => {})] });
    await source.send(worker, 1);
    await untilStats(worker, target);
    await worker.close();
    expect(await (await start()).admin.remove(whole)).toBe(true);
    expect(await lastingKeys(redis.client)).toEqual([]);
  });
});

it('removes or clears one group, and leaves the stream to the others', async () => {
  const app = await start();
  const [billing, audit, mail] = ['billing', 'audit', 'mail'].map((group) => ({
    stream: 'orders',
    group,
  }));
  for (const target of [billing, audit, mail]) await app.admin.createGroup(target!);
  await app.streams.addMany('orders', range(3));
  expect(await app.admin.clear(billing!)).toBe(3);
  expect([await app.admin.remove(billing!), await app.admin.remove(billing!)]).toEqual([
    true,
    false,
  ]);
  await expect(app.admin.remove(mail!)).rejects.toThrow('unfinished messages');
  await untilStats(app, audit!, { waiting: 3 });
});

it('clears what waits behind a running message of its ordering key', async () => {
  const { open, opened } = gate();
  const seen: unknown[] = [];
  const target = { stream: 'orders', group: 'g' };
  const on = OnStreamMessage('orders', { group: 'g', ordered: true, concurrency: 4 });
  const app = await start({ providers: [handler(on, (n) => (seen.push(n), opened))] });
  await app.streams.addMany('orders', range(5), { key: 'k' });
  await until(() => seen.length === 1);
  expect(await app.admin.clear(target)).toBe(4);
  await app.streams.add('orders', 'after', { key: 'k' });
  open();
  await untilStats(app, target);
  expect(seen).toEqual([0, 'after']);
});

it("deletes neither an app's own hash nor the messages of another kind of queue", async () => {
  await redis.client.hset('users', 'a', 1);
  const failing = handler(OnListItem('mails', { backoff: 600_000 }), () =>
    Promise.reject(new Error('No')),
  );
  const app = await start({ providers: [failing] });
  await app.lists.push('mails', 1);
  await untilStats(app, { list: 'mails' }, { retrying: 1 });
  await expect(app.admin.remove({ job: 'users' }, { force: true })).rejects.toThrow(
    'which is no queue',
  );
  await expect(app.admin.clear({ job: 'mails' })).rejects.toThrow('last read as a list');
  await expect(app.admin.remove({ delayed: 'mails' }, { force: true })).rejects.toThrow(
    'last read as a list',
  );
  expect(await redis.client.hlen('users')).toBe(1);
  await untilStats(app, { list: 'mails' }, { retrying: 1 });
});

it('clears the delayed sends of a list', async () => {
  const app = await start();
  await app.lists.pushMany('mails', range(3), { delay: 600_000 });
  expect(await app.admin.clear({ list: 'mails' })).toBe(3);
  expect(await app.admin.inspect({ list: 'mails' })).toMatchObject({ scheduled: 0 });
});

it.each(['clear', 'remove'] as const)('settles the waiters of jobs on %s', async (action) => {
  const app = await start();
  const { id } = await app.jobs.add('work', 1, {
    key: 'k',
    delay: action === 'clear' ? 0 : 600_000,
  });
  const seen: unknown[] = [];
  const watching = app.jobs
    .watch('work', id)
    .forEach((job) => void seen.push(job))
    .catch((error) => error);
  await until(() => seen.length === 1);
  await app.admin[action]({ job: 'work' }, action === 'remove' ? { force: true } : ({} as any));
  expect(await watching).toBeInstanceOf(JobNotFoundError);
});

it('leaves nothing of a key whose jobs are done and whose window has passed', async () => {
  const perKey = { concurrency: 1, rateLimit: { max: 2, per: 20 } };
  const app = await start(working(() => {}, { concurrency: 10, perKey }));
  await Promise.all(
    range(100).map((n) => app.jobs.add('work', n, { key: n % 10, priority: n % 3 })),
  );
  await untilStats(app, { job: 'work' });
  const ofKeys = ['waiting', 'turns', 'parked', 'throttled', 'running', 'grants', 'grantLog'];
  await until(
    async () => (await redis.client.exists(ofKeys.map((name) => `work:mq{work}:${name}`))) === 0,
  );
});
