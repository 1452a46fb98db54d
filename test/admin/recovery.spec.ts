import { expect, it } from '@jest/globals';
import {
  defineStream,
  OnDelayedMessage,
  OnListItem,
  OnStreamMessage,
  UnrecoverableError,
} from 'nestjs-redis-mq';
import { Runtime } from '../../libs/redis-mq/src/broker/runtime.js';
import { gate, handler, range, useApps } from '../support/app.js';
import { useCli } from '../support/cli.js';
import { startProxy } from '../support/proxy.js';
import { useRedis } from '../support/redis.js';
import { untilStats } from '../support/stats.js';
import { until } from '../support/until.js';

const redis = useRedis(['--appendonly', 'yes']);
const start = useApps(redis);
const cli = useCli(redis);
const giveUp = () => Promise.reject(new UnrecoverableError('No'));

it('counts a backlog rightly after Redis restarts from its AOF', async () => {
  const target = { stream: 'orders', group: 'g' };
  const worker = await start({
    providers: [handler(OnStreamMessage('orders', { group: 'g' }), () => {})],
  });
  await worker.streams.addMany('orders', range(5_000));
  await untilStats(worker, target);
  await worker.close();
  await redis.server.restart();

  const { streams, admin } = await start();
  await streams.add('orders', 'one more');
  expect(await admin.inspect(target)).toMatchObject({ backlog: 1 });
});

it('lists a queue whose key has become another type, with the cause', async () => {
  const providers = [
    handler(OnListItem('mails'), giveUp),
    handler(OnStreamMessage('orders', { group: 'g' }), giveUp),
  ];
  const worker = await start({ providers });
  await worker.lists.push('mails', 1);
  await worker.lists.push('renamed', 1);
  await untilStats(worker, { list: 'mails' }, { dead: 1 });
  await worker.close();
  await redis.client.multi().set('mails', 'x').set('orders', 'x').del('renamed').exec();

  const { admin, streams } = await start();
  await streams.add('renamed', 1);
  expect(await admin.queues()).toMatchObject([
    { kind: 'list', name: 'mails', dead: 1, fault: expect.stringContaining('holds a string') },
    {
      kind: 'stream',
      name: 'orders',
      group: 'g',
      fault: expect.stringContaining('holds a string'),
    },
    { kind: 'stream', name: 'renamed', backlog: 1 },
  ]);
  expect((await cli.run('stats')).out).toMatch(/mails.*wrong type/);
  expect((await cli.run('doctor')).out).toContain('holds a string');
});

it('finds dead letters by id where their index is missing or stale', async () => {
  const target = { delayed: 'due' };
  const app = await start({ providers: [handler(OnDelayedMessage('due'), giveUp)] });
  await redis.client.zadd('due', 0, 'a bare member');
  for (const id of ['7:a', 'b c']) await app.delayed.schedule('due', id, { id, delay: 0 });
  await untilStats(app, target, { dead: 3 });
  await redis.client
    .multi()
    .del('due:mq{due}:buried')
    .zadd('due:mq{due}:buried', 0, '1:z1-1000')
    .exec();

  const ids = (await app.admin.deadLetters(target)).map(({ id }) => id);
  expect(ids.slice(1)).toEqual(['7:a', 'b c']);
  expect(await app.admin.purge(target, [...ids, 'z'])).toBe(3);
  expect(await redis.client.exists('due:mq{due}:buried')).toBe(0);
});

it('purges from the command line only what its question counted', async () => {
  const target = { list: 'mails' };
  const app = await start({ providers: [handler(OnListItem('mails'), giveUp)] });
  await app.lists.pushMany('mails', range(6));
  await untilStats(app, target, { dead: 6 });
  const run = cli.inTerminal('dead', 'purge', 'mails', '--all');
  await run.shows('Delete 6 dead letters');
  await app.lists.pushMany('mails', range(4));
  await untilStats(app, target, { dead: 10 });
  run.child.stdin.write('y\n');
  expect((await run.ended).out).toContain('Purged 6 dead letters');
  await untilStats(app, target, { dead: 4 });
});

it('checks the partitions of a broadcast that started while Redis was away', async () => {
  await (await start()).streams.add(defineStream('orders', { partitions: 2 }), 1);
  const proxy = await startProxy(redis);
  proxy.refuse();
  const on: any = OnStreamMessage(defineStream('orders', { partitions: 3 }), { broadcast: true });
  const app = await start({
    providers: [handler(on, () => {})],
    options: { connection: proxy.url },
  });
  proxy.restore();
  await until(() => app.logs.some((line) => line.includes('is a stream of 2 partitions')));
  await app.close();
  await proxy.close();
});

it('stays at fault, and reads its other lists, while the outcomes of one cannot be stored', async () => {
  const { open, opened } = gate();
  const seen: unknown[] = [];
  const handle = async (item) => seen.push(item) === 1 && (await opened, await giveUp());
  const app = await start({ providers: [handler(OnListItem(['urgent', 'other']), handle)] });
  const fault = () => app.module.get(Runtime).handlers[0]!.fault;
  await app.lists.push('urgent', 'fails');
  await until(() => seen.length === 1);
  await redis.client.acl('SETUSER', 'default', '-hsetnx');
  open();
  await until(fault);

  await app.lists.push('other', 'goes on');
  await until(() => seen.includes('goes on'));
  const heartbeats = new Set<string>();
  await until(async () => {
    heartbeats.add((await redis.client.hvals('urgent:mq{urgent}:workers'))[0]!);
    return heartbeats.size > 3 || !fault();
  });
  expect(fault()).toBeDefined();
  await redis.client.acl('SETUSER', 'default', '+hsetnx');
  await until(() => !fault());
});
