import { expect, it } from '@jest/globals';
import { OnDelayedMessage, OnListItem, OnStreamMessage } from 'nestjs-redis-mq';
import { handler, range, useApps } from '../support/app.js';
import { useRedis } from '../support/redis.js';
import { untilStats } from '../support/stats.js';
import { until } from '../support/until.js';

const redis = useRedis();
const start = useApps(redis);
const mails = { list: 'mails' };

async function permanentKeys() {
  const keys = await redis.client.keys('*');
  const lifetimes = await Promise.all(keys.map((key) => redis.client.pttl(key)));
  return keys.filter((_, at) => lifetimes[at] === -1).sort();
}

it('lets all that drained and deleted queues leave expire, and then lists them no more', async () => {
  const decorators = [
    OnListItem('mails'),
    OnDelayedMessage('due'),
    OnStreamMessage('orders', { group: 'g' }),
  ];
  const worker = await start({ providers: decorators.map((on) => handler(on, () => {})) });
  await worker.lists.push('mails', 1);
  await worker.delayed.schedule('due', 1, { delay: 0 });
  await worker.streams.add('orders', 1);
  await until(() => worker.events.filter(({ type }) => type === 'handled').length === 3);
  await worker.close();
  await redis.client.del('orders');

  const { admin } = await start();
  await admin.queues();
  expect(await permanentKeys()).toEqual(['mq:queues']);
  await redis.client.del(await redis.client.keys('*:mq{*'));
  expect(await admin.queues()).toEqual([]);
  expect(await redis.client.keys('*')).toEqual([]);
});

it('lets nothing expire of a queue with a worker, a pause or a dead letter', async () => {
  const state = 'mails:mq{mails}:state';
  const providers = [
    handler(OnListItem('mails', { attempts: 1 }), () => Promise.reject(new Error('No'))),
  ];
  await (await start({ providers })).close();
  const { admin, lists } = await start();
  const expires = async () => (await redis.client.pttl(state)) > 0;
  expect(await expires()).toBe(true);
  await admin.pause(mails);
  expect(await expires()).toBe(false);
  await admin.resume(mails);
  expect(await expires()).toBe(true);

  const worker = await start({ providers });
  expect(await expires()).toBe(false);
  await lists.push('mails', 1);
  await untilStats(worker, mails, { dead: 1 });
  await worker.close();
  await admin.queues();
  expect(await expires()).toBe(false);
  await admin.purge(mails);
  expect(await expires()).toBe(true);
});

it('clears abandoned queues as new ones come, with nobody looking', async () => {
  const { streams } = await start();
  for (const n of range(300)) {
    await streams.add(`user:${n}`, 1);
    await redis.client.del(`user:${n}`);
  }
  await until(async () => (await permanentKeys()).length < 30);
  expect(await redis.client.zcard('mq:queues')).toBeLessThan(30);
});

it('destroys a group, and deletes a consumer, with a long pending list in steps', async () => {
  const { admin, streams } = await start();
  await streams.addMany('orders', range(70_000));
  for (const group of ['a', 'b']) {
    await admin.createGroup({ stream: 'orders', group });
    await redis.client.xreadgroup(
      'GROUP',
      group,
      'other',
      'COUNT',
      group === 'a' ? 70_000 : 6_000,
      'STREAMS',
      'orders',
      '>',
    );
  }
  expect(await admin.destroyGroup({ stream: 'orders', group: 'a' }, { force: true })).toBe(true);
  expect(await admin.deleteConsumer({ stream: 'orders', group: 'b' }, 'other')).toBe(6_000);
  expect(await admin.queues()).toMatchObject([{ group: 'b', backlog: 70_000, active: 0 }]);
});
