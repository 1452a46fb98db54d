import { expect, it } from '@jest/globals';
import { defineStream, OnChannel, OnListItem, OnStreamMessage } from 'nestjs-redis-mq';
import { gate, handler, range, useApps } from '../support/app.js';
import { useRedis } from '../support/redis.js';
import { untilStats } from '../support/stats.js';
import { until } from '../support/until.js';
import { useWorkers } from '../support/use-workers.js';

const redis = useRedis();
const start = useApps(redis);
const startWorker = useWorkers(redis);
const stream = defineStream<number>('events', { partitions: 3 });
const target = { stream, group: 'g' };

it('pauses in every process, by target or by name, and leaves other handlers running', async () => {
  const workers = await Promise.all(
    range(2).map(() =>
      startWorker(
        { on: 'stream', source: stream, options: { group: 'g', ordered: true } },
        { on: 'list', source: ['a', 'b'] },
        { on: 'delayed', source: 'later' },
        { on: 'stream', name: 'other', source: stream, options: { group: 'other' } },
      ),
    ),
  );
  const count = (name?: string) => workers.flatMap((each) => each.runs('started', name)).length;
  const app = await start();
  await app.admin.pause(target);
  await app.admin.pause({ handler: 'list' });
  await workers[0]!.call('RedisMqAdmin', 'pause', { handler: 'delayed' });

  await app.lists.pushMany('a', range(3));
  await app.lists.pushMany('b', range(3));
  await app.delayed.schedule('later', 1, { delay: 0 });
  await app.streams.addMany(stream, range(9));
  await untilStats(app, { stream, group: 'other' });
  expect([count('other'), count()]).toEqual([9, 9]);
  expect(await app.admin.inspect(target)).toMatchObject({ paused: true });

  await app.admin.resume({ handler: 'stream' });
  await app.admin.resume({ list: 'b' });
  await app.admin.resume({ delayed: 'later' });
  await until(() => count('stream') === 9 && count('list') === 3 && count('delayed') === 1);
  await untilStats(app, { list: 'a' }, { waiting: 3 });
});

it('lets a running message finish, and starts no other', async () => {
  const { open, opened } = gate();
  const signals: AbortSignal[] = [];
  const handle = (_, ctx) => (signals.push(ctx.signal), opened);
  const app = await start({ providers: [handler(OnListItem('jobs'), handle)] });
  await app.lists.pushMany('jobs', range(5));
  await until(() => signals.length === 1);
  await app.admin.pause({ list: 'jobs' });
  open();
  await untilStats(app, { list: 'jobs' }, { waiting: 4 });
  expect(signals.map((signal) => signal.aborted)).toEqual([false]);
});

it('releases what was fetched and has not started', async () => {
  const on = OnListItem('jobs', { batch: { size: 5, wait: 600_000 } });
  const app = await start({ providers: [handler(on, () => {})] });
  await app.lists.pushMany('jobs', range(3));
  await untilStats(app, { list: 'jobs' }, { active: 3 });
  await app.admin.pause({ list: 'jobs' });
  await untilStats(app, { list: 'jobs' }, { waiting: 3 });
});

it('knows a handler by name while no process runs it', async () => {
  await (await start({ providers: [handler(OnListItem('jobs'), () => {})] })).close();
  const { admin } = await start();
  await admin.pause({ handler: 'Handlers.handle' });
  expect(await admin.inspect({ list: 'jobs' })).toMatchObject({ paused: true });
});

it('pauses a partitioned stream that nobody has used yet', async () => {
  await (await start()).admin.pause(target);
  const on = OnStreamMessage(stream, { group: 'g' }) as MethodDecorator;
  const { admin } = await start({ providers: [handler(on, () => {})] });
  expect(await admin.inspect(target)).toMatchObject({ paused: true });
});

it('refuses a name that is unknown, or whose messages cannot wait', async () => {
  const { admin } = await start({ providers: [handler(OnChannel('news'), () => {})] });
  await expect(admin.pause({ handler: 'Nobody.handle' })).rejects.toThrow('"Nobody.handle"');
  await expect(admin.pause({ handler: 'Handlers.handle' })).rejects.toThrow('No group, list,');
});
