import { afterEach, expect, it, jest } from '@jest/globals';
import { RedisMqModule, SendError } from 'nestjs-redis-mq';
import { RedisMqTestKit } from 'nestjs-redis-mq/testing';
import { gate, handler, useApps, useAppsOf } from '../support/app.js';
import { startProxy } from '../support/proxy.js';
import { useRedis } from '../support/redis.js';
import { sources } from '../support/sources.js';

const redis = useRedis();
const backEnds = {
  Redis: useApps(redis),
  'the kit': useAppsOf((options) => new RedisMqTestKit().forRoot(options)),
};
const startAnywhere = useAppsOf((options) => RedisMqModule.forRoot(options));
afterEach(() => void jest.useRealTimers());

for (const [name, start] of Object.entries(backEnds)) {
  it.each(sources)(
    `sends, handles and closes $title on ${name} under fake timers`,
    async (source) => {
      const { open, opened } = gate();
      const seen: unknown[] = [];
      const app = await start({ providers: [handler(source.on(), (n) => (seen.push(n), open()))] });
      jest.useFakeTimers({ now: 0 });
      await source.send(app, 1, { ttl: 60_000 });
      await opened;
      await app.close();
      expect(seen).toEqual([1]);
    },
  );
}

it('gives a send up at its timeout, and closes, while Redis is away', async () => {
  const proxy = await startProxy(redis);
  const app = await startAnywhere({ options: { connection: proxy.url, sendTimeout: 200 } });
  await proxy.close();
  jest.useFakeTimers();
  await expect(app.lists.push('jobs', 1)).rejects.toThrow(SendError);
  await app.close();
});
