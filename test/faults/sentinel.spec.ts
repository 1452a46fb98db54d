import { once } from 'node:events';
import { afterEach, beforeEach, expect, it } from '@jest/globals';
import { Redis } from 'ioredis';
import { OnChannel, REDIS_CLIENT, RedisMqModule, SendError } from 'nestjs-redis-mq';
import { handler, type TestApp, useAppsOf } from '../support/app.js';
import { isPrimary } from '../support/cluster.js';
import { startProxy } from '../support/proxy.js';
import { useSentinel } from '../support/sentinel.js';
import { Traffic } from '../support/traffic.js';
import { until } from '../support/until.js';

const start = useAppsOf((options) =>
  RedisMqModule.forRoot({ connection: sentinel.connection, ...options }),
);
const sentinel = useSentinel();

let traffic: Traffic;
let heard: string[];
const providers = () => [
  ...traffic.providers,
  handler(OnChannel('news'), (text) => heard.push(text)),
];

beforeEach(() => {
  traffic = new Traffic();
  heard = [];
});
afterEach(() => traffic.stop());

const listeners = async () =>
  (await sentinel.sentinels[0]!.client.client('LIST', 'TYPE', 'PUBSUB')) as string;

/** Waits until the app reads lists and hears channels on the new primary. */
async function untilMoved(app: TestApp) {
  const { client } = sentinel.replica;
  await until(async () => (await client.publish('news', 'moved'), heard.includes('moved')));
  await until(async () => {
    await app.lists.push('probe', 1);
    return client.exists('probe');
  });
}

it('leaves no connection to a Sentinel behind, once a subscriber has been cut', async () => {
  const app = await start({ providers: providers() });
  await until(async () => (await listeners()).trim().split('\n').length === 2);
  await sentinel.primary.client.client('KILL', 'TYPE', 'PUBSUB');
  await until(() => app.events.some(({ type }) => type === 'gap'));
  await app.close();
  await until(async () => (await listeners()) === '');
});

it('follows a manual failover', async () => {
  const app = await start({ providers: providers() });
  await traffic.start(app);
  await sentinel.failOver();
  await untilMoved(app);
  await traffic.untilFlowing();
  expect(traffic.refusals).toEqual([]);
});

it("leaves the old primary before it is demoted, with the app's own client too", async () => {
  const own = new Redis({ ...sentinel.connection, lazyConnect: true });
  const apps = [await start(), await start({ options: { connection: own } })];
  // Sentinel can no longer demote it, or cut its clients, so only the announcement moves them.
  await sentinel.primary.client.call(
    'ACL',
    'SETUSER',
    'default',
    '-slaveof',
    '-replicaof',
    '-client',
  );
  await sentinel.failOver();
  for (const [index, app] of apps.entries()) {
    await until(
      async () => {
        await app.lists.push(`probe ${index}`, 1);
        return sentinel.replica.client.exists(`probe ${index}`);
      },
      { interval: 100 },
    );
  }
  expect(await isPrimary(sentinel.primary)).toBe(true);
});

it('loses no send in a manual failover when it waits for the replica', async () => {
  const app = await start({ options: { waitForReplicas: 1 } });
  await start({ providers: providers() });
  await traffic.start(app);
  await sentinel.failOver();
  await untilMoved(app);
  await traffic.untilFlowing();
  await traffic.expectNoLoss(app);
}, 90_000);

it('follows when the primary and a Sentinel are killed', async () => {
  const app = await start({ providers: providers() });
  await traffic.start(app);
  await Promise.all([sentinel.primary.server.kill(), sentinel.sentinels[0]!.server.kill()]);
  await sentinel.untilPromoted();
  await untilMoved(app);
  await traffic.untilFlowing();
  expect(app.events.filter((event) => event.type === 'connection').at(-1)).toMatchObject({
    state: 'up',
  });
}, 90_000);

it('reconnects when a failover is announced while it asks a Sentinel for the primary', async () => {
  const [first, second] = sentinel.sentinels;
  const slow = await startProxy(second!.server);
  const sentinels = [{ host: '127.0.0.1', port: slow.port }];
  const connection = { ...sentinel.connection, sentinels, sentinelCommandTimeout: 60_000 };
  const app = await start({ options: { connection } });
  const own = app.module.get<Redis>(REDIS_CLIENT);
  await own.ping();
  await until(async () => (await listeners()).trim().split('\n').length === 2);

  const { connections } = slow.traffic();
  slow.silence({ all: true });
  await sentinel.primary.client.client('KILL', 'TYPE', 'NORMAL');
  await until(() => slow.traffic().connections >= connections + 2);
  const announcements = first!.client.duplicate();
  await announcements.subscribe('+switch-master');
  await Promise.all([once(announcements, 'message'), sentinel.failOver()]);
  announcements.disconnect();
  slow.restore();
  slow.cut();

  await until(async () => {
    await Promise.all([app.lists.push('sent', 1), own.set('own', 1)]);
    return (await sentinel.replica.client.exists('sent', 'own')) === 2;
  });
  await slow.close();
}, 90_000);

it('confirms no send that the replica lacks', async () => {
  const app = await start({ options: { waitForReplicas: 1, sendTimeout: 1_500 } });
  await app.lists.push('jobs', 'replicated');
  expect(await sentinel.replica.client.lrange('jobs', 0, -1)).toEqual(['"replicated"']);

  await sentinel.replica.server.kill();
  const failure = await app.lists.push('jobs', 'alone').catch((error) => error);
  expect(failure).toBeInstanceOf(SendError);
  expect(failure).toMatchObject({
    mayHaveBeenStored: true,
    message: expect.stringContaining('only 0 of 1 replicas'),
  });
  expect(await sentinel.primary.client.llen('jobs')).toBe(2);
});
