import { expect, it } from '@jest/globals';
import { ConfigurationError, OnListItem } from 'nestjs-redis-mq';
import { handler, useApps } from '../support/app.js';
import { useRedis } from '../support/redis.js';
import { untilStats } from '../support/stats.js';
import { until } from '../support/until.js';

const redis = useRedis();
const start = useApps(redis);
const MIB = 2 ** 20;

it('takes a maxMessageSize of 256 MiB, and a message of that size', async () => {
  await expect(start({ options: { maxMessageSize: 256 * MIB + 1 } })).rejects.toThrow(
    ConfigurationError,
  );
  const lengths: number[] = [];
  const note = (bytes: Buffer) => void lengths.push(bytes.length);
  const app = await start({
    options: { maxMessageSize: 256 * MIB, sendTimeout: 60_000 },
    providers: [handler(OnListItem('work', { codec: 'buffer' }), note)],
  });
  await app.lists.push('work', Buffer.alloc(256 * MIB));
  expect(await until(() => lengths[0], { timeout: 60_000 })).toBe(256 * MIB);
  await untilStats(app, { list: 'work' });
}, 120_000);
