import { setImmediate } from 'node:timers/promises';
import { expect, it } from '@jest/globals';
import { useApps } from '../support/app.js';
import { useRedis } from '../support/redis.js';

const redis = useRedis();
const start = useApps(redis);

const connectionsSoFar = async () =>
  /total_connections_received:(\d+)/.exec(await redis.client.info('stats'))![1];

it('keeps a connection whose reply waits unread while the process stalls', async () => {
  const app = await start();
  await app.lists.push('mails', 1);
  const before = await connectionsSoFar();

  const sending = app.lists.push('mails', 2);
  await setImmediate();
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 9_000);
  await sending;
  await app.lists.push('mails', 3);
  expect(await connectionsSoFar()).toBe(before);
});
