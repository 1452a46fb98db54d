import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from '@jest/globals';
import { UnrecoverableError } from 'nestjs-redis-mq';
import { handler, range, useApps } from '../support/app.js';
import { startProxy } from '../support/proxy.js';
import { useRedis } from '../support/redis.js';
import { sources } from '../support/sources.js';
import { untilStats } from '../support/stats.js';

const redis = useRedis();
const start = useApps(redis);
const COUNT = 12;

describe.each(sources.filter(({ title }) => /^a (stream group|list|delayed set|job)$/.test(title)))(
  'a slow handler of $title',
  (source) => {
    it.each([
      ['succeeds', () => {}, {}],
      ['fails', () => Promise.reject(new UnrecoverableError('No')), { dead: COUNT }],
    ])('makes one call to Redis for each message that %s', async (_, end, stats) => {
      const api = await start();
      await Promise.all(range(COUNT).map((n) => source.send(api, n)));
      const proxy = await startProxy(redis);
      const requests: number[] = [];
      // The handler is too slow for its worker to prefetch.
      const handle = () => (requests.push(proxy.traffic().commands), sleep(30).then(end));
      const app = await start({
        options: { connection: proxy.url },
        providers: [handler(source.on(), handle)],
      });
      await untilStats(api, source.target!, stats);
      await app.close();
      await proxy.close();
      // Heartbeats come between some messages.
      const steps = requests.slice(1).map((count, n) => count - requests[n]!);
      expect(steps.sort((a, b) => a - b)[COUNT / 4]).toBe(1);
    });
  },
);
