import { beforeEach, describe, expect, it } from '@jest/globals';
import type { Redis } from 'ioredis';
import { OnChannel, OnPattern, REDIS_CLIENT, RedisMqModule } from 'nestjs-redis-mq';
import { RedisStreamsClient } from 'nestjs-redis-mq/transport';
import { lastValueFrom } from 'rxjs';
import { handler, range, useAppsOf } from '../support/app.js';
import { useCluster } from '../support/cluster.js';
import { useRedis } from '../support/redis.js';
import { useSentinel } from '../support/sentinel.js';
import { Traffic } from '../support/traffic.js';
import { until } from '../support/until.js';

/** Each token is a user of its own, so that `CLIENT LIST` shows with which a connection last logged in. */
function useTokens(servers: () => Redis[]) {
  const tokens = {
    serial: 0,
    lifetime: undefined as number | undefined,
    failure: undefined as Error | undefined,
    async issue() {
      const name = `token-${tokens.serial + 1}`;
      for (const server of servers())
        await server.call('ACL', 'SETUSER', name, 'on', `>${name}`, '~*', '&*', '+@all');
      tokens.serial++;
    },
    /** Also closes the connections that still use it. */
    async revoke(serial: number) {
      for (const server of servers()) await server.call('ACL', 'DELUSER', `token-${serial}`);
    },
    async usersOf(serial: number) {
      const lists = await Promise.all(servers().map((server) => server.client('LIST')));
      return lists.join().split(`user=token-${serial} `).length - 1;
    },
    async credentials() {
      if (tokens.failure) throw tokens.failure;
      const name = `token-${tokens.serial}`;
      return {
        username: name,
        password: name,
        expiresAt: tokens.lifetime && Date.now() + tokens.lifetime,
      };
    },
  };
  beforeEach(async () => {
    tokens.lifetime = tokens.failure = undefined;
    await tokens.issue();
  });
  return tokens;
}

function rotationContract(connection: () => object, servers: () => Redis[]) {
  const tokens = useTokens(servers);
  const { credentials } = tokens;
  const start = useAppsOf((options) =>
    RedisMqModule.forRoot({ connection: { ...connection(), credentials }, ...options }),
  );

  it('asks at each connect', async () => {
    const traffic = new Traffic();
    const app = await start({ providers: traffic.providers });
    await traffic.start(app);
    await tokens.issue();
    await tokens.revoke(tokens.serial - 1);
    await traffic.untilFlowing();
    await traffic.stop();
    expect(await tokens.usersOf(tokens.serial)).toBeGreaterThan(2);
  });

  it('logs live connections in again, and a subscriber misses nothing', async () => {
    tokens.lifetime = 600;
    const heard: number[] = [];
    const traffic = new Traffic();
    const listeners = [OnChannel('news'), OnPattern('n*s')].map((on, at) =>
      handler(on, (n) => at === 0 && heard.push(n)),
    );
    const app = await start({ providers: [...traffic.providers, ...listeners] });
    await app.module.get<Redis>(REDIS_CLIENT).get('key');
    let count = 0;
    for (const _ of range(2)) {
      await tokens.issue();
      await until(
        async () => (
          await app.channels.publish('news', count++),
          (await tokens.usersOf(tokens.serial - 1)) === 0
        ),
        { interval: 1 },
      );
      await tokens.revoke(tokens.serial - 1);
    }
    await traffic.start(app);
    await traffic.stop();
    await until(() => heard.length === count);
    expect(app.events.filter(({ type }) => /gap|fault/.test(type))).toEqual([]);
    expect(app.events.filter((event) => 'state' in event && event.state === 'down')).toEqual([]);
  });

  it('takes a provider that fails for an outage', async () => {
    tokens.failure = new Error('No token today');
    const app = await start();
    const sending = app.lists.push('jobs', 1);
    await until(() => app.logs.join().includes('No connection to Redis'));
    tokens.failure = undefined;
    await sending;
    expect(await app.admin.stats({ list: 'jobs' })).toMatchObject({ waiting: 1 });
  });
  return { tokens, start };
}

describe('one server', () => {
  const redis = useRedis();
  const { tokens, start } = rotationContract(
    () => ({ url: redis.url }),
    () => [redis.client],
  );

  it("names the provider's failure", async () => {
    tokens.failure = new Error('No token today');
    const app = await start({ options: { sendTimeout: 300 } });
    await expect(app.lists.push('jobs', 1)).rejects.toThrow('"credentials" failed: No token today');
  });

  it('serves the transport', async () => {
    const client = new RedisStreamsClient({
      connection: { url: redis.url, credentials: tokens.credentials },
    });
    await lastValueFrom(client.emit('created', 1), { defaultValue: null });
    expect(await tokens.usersOf(tokens.serial)).toBe(1);
    await client.close();
  });
});

describe('a Cluster', () => {
  const cluster = useCluster();
  rotationContract(
    () => cluster.connection,
    () => cluster.nodes.map(({ client }) => client),
  );
});

describe('Sentinel', () => {
  const sentinel = useSentinel();
  rotationContract(
    () => sentinel.connection,
    () => [sentinel.primary.client],
  );
});
