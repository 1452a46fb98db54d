import { expect, it } from '@jest/globals';
import { defineStream, OnListItem, OnStreamMessage } from 'nestjs-redis-mq';
import { Runtime } from '../../libs/redis-mq/src/broker/runtime.js';
import { gate, handler, range, useApps } from '../support/app.js';
import { useRedis } from '../support/redis.js';
import { untilStats } from '../support/stats.js';
import { until } from '../support/until.js';

const redis = useRedis();
const start = useApps(redis);

it('reads healthy partitions while another cannot store its outcomes', async () => {
  const orders = defineStream<string>('orders', { partitions: 2 });
  const seen: string[] = [];
  const handle = async (word) => {
    seen.push(word);
    if (word !== 'spoiler') return;
    await redis.client.multi().del('orders:0').set('orders:0', 'x').exec();
  };
  const app = await start({
    providers: [handler(OnStreamMessage(orders, { group: 'g' }) as any, handle)],
  });
  await app.streams.add('orders:0', 'spoiler');
  await until(() => app.events.some((event) => event.type === 'fault'));
  await app.streams.addMany('orders:1', ['a', 'b', 'c']);
  await until(() => seen.length === 4);
});

it('refuses at the call what Redis would refuse when it is due', async () => {
  const { streams } = await start();
  const wide = Object.fromEntries(range(4_100).map((n) => [`f${n}`, n]));
  await expect(streams.add('s', wide, { codec: 'fields', delay: 1 })).rejects.toThrow(/at most/);
  await expect(streams.add('s', 1, { minId: '9'.repeat(20), delay: 1 })).rejects.toThrow(
    /entry id/,
  );
});

it('keeps a later send behind a long array, and sends all of both at shutdown', async () => {
  const app = await start({ options: { shutdownTimeout: 25_000 } });
  const sends = [app.lists.pushMany('q', range(12_000)), app.lists.push('q', 'last')];
  await Promise.all([app.close(), ...sends]);
  expect(await redis.client.llen('q')).toBe(12_001);
  expect(await redis.client.lindex('q', 0)).toBe('"last"');
});

it('makes a second close wait for the running handler too', async () => {
  const { open, opened } = gate();
  const handle = () => opened.then(() => app.lists.push('after', 1));
  const app = await start({
    options: { shutdownTimeout: 25_000 },
    providers: [handler(OnListItem('q'), handle)],
  });
  await app.lists.push('q', 1);
  await until(() => app.module.get(Runtime).handlers[0]!.running);
  const closings = [app.module.get(Runtime).close(), app.module.get(Runtime).close()];
  await redis.client.ping();
  open();
  await Promise.all(closings);
  expect(await redis.client.llen('after')).toBe(1);
});

it('reports a failure that it cannot store because Redis was flushed', async () => {
  const { open, opened } = gate();
  const fail = () => opened.then(() => Promise.reject(new Error('no')));
  const app = await start({ providers: [handler(OnListItem('q'), fail)] });
  await app.lists.push('q', 1);
  await untilStats(app, { list: 'q' }, { active: 1 });
  await redis.client.flushall();
  await until(async () => (await app.admin.inspect({ list: 'q' })).workers.length);
  open();
  await until(() => app.events.some((event) => event.type === 'dropped'));
});

it('dead-letters an error whose message is not a string', async () => {
  const odd = () => Promise.reject(Object.assign(new Error(), { message: Object.create(null) }));
  const app = await start({ providers: [handler(OnListItem('q', { attempts: 1 }), odd)] });
  await app.lists.pushMany('q', range(2));
  await untilStats(app, { list: 'q' }, { dead: 2 });
});
