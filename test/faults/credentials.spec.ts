import { beforeEach, describe, expect, it } from '@jest/globals';
import type { Redis } from 'ioredis';
import {
  ChannelSubscriber,
  OnChannel,
  OnListItem,
  OnPattern,
  REDIS_CLIENT,
  RedisMqModule,
} from 'nestjs-redis-mq';
import { RedisStreamsClient } from 'nestjs-redis-mq/transport';
import { lastValueFrom } from 'rxjs';
import { createTranslator } from '../../libs/redis-mq/src/redis/resp3.js';
import { handler, range, useAppsOf } from '../support/app.js';
import { useCluster } from '../support/cluster.js';
import { startProxy } from '../support/proxy.js';
import { useRedis } from '../support/redis.js';
import { useSentinel } from '../support/sentinel.js';
import { Traffic } from '../support/traffic.js';
import { until } from '../support/until.js';

/** As long as a JSON Web Token. */
const passwordOf = (name: string) => name.padEnd(2_048, '.');

/** Each token is a user of its own, so that `CLIENT LIST` shows with which a connection last logged in. */
function useTokens(servers: () => Redis[]) {
  const tokens = {
    serial: 0,
    lifetime: undefined as number | undefined,
    failure: undefined as Error | undefined,
    async issue() {
      const name = `token-${tokens.serial + 1}`;
      for (const server of servers())
        await server.call(
          'ACL',
          'SETUSER',
          name,
          'on',
          `>${passwordOf(name)}`,
          '~*',
          '&*',
          '+@all',
        );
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
        password: passwordOf(name),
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

  it('logs the others in again while a copy of REDIS_CLIENT is blocked, and then that', async () => {
    tokens.lifetime = 600;
    const app = await start();
    await app.lists.push('jobs', 1);
    const blocked = app.module.get<Redis>(REDIS_CLIENT).duplicate();
    try {
      const popping = blocked.blpop('own', 0);
      const isBlocked = async (server: Redis) =>
        /cmd=blpop/.test(String(await server.client('LIST')));
      await until(async () => (await Promise.all(servers().map(isBlocked))).includes(true));
      const first = tokens.serial;
      for (const _ of range(2)) {
        await tokens.issue();
        await until(async () => (await tokens.usersOf(tokens.serial)) > 0);
      }
      await until(async () => (await tokens.usersOf(first + 1)) === 0);
      await until(async () => (await tokens.usersOf(first)) === 1);

      await app.module.get<Redis>(REDIS_CLIENT).lpush('own', 'item');
      await popping;
      await until(
        async () => (await tokens.usersOf(first)) + (await tokens.usersOf(first + 1)) === 0,
      );
      expect(app.logs).toEqual([]);
    } finally {
      blocked.disconnect();
    }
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

  it('loses no publish while a subscriber of 200 channels logs in again', async () => {
    tokens.lifetime = 600;
    const channels = range(200).map((n) => `tenants:${String(n).padStart(200, '0')}`);
    let [sent, heard] = [0, 0];
    let onAsk = () => {};
    const credentials = () => (onAsk(), tokens.credentials());
    const app = await start({ options: { connection: { url: redis.url, credentials } } });
    const subscriber = app.module.get(ChannelSubscriber);
    for (const channel of channels) {
      await new Promise<void>((onReady) =>
        subscriber.channel(channel, { onReady }).subscribe(() => heard++),
      );
    }

    // Redis is kept busy until both have written, and then reads the publisher and the subscriber by turns.
    const busy = `local function now() local time = redis.call('TIME') return time[1] * 1e6 + time[2] end
      local from = now() while now() < from + 1e5 do end`;
    await tokens.issue();
    onAsk = () => {
      onAsk = () => {};
      const batch = redis.client.pipeline().eval(busy, 0);
      for (; sent < 2_000; sent++) batch.publish(channels[sent % channels.length]!, '1');
      void batch.exec();
    };
    await until(async () => sent > 0 && (await tokens.usersOf(tokens.serial - 1)) === 0);
    await until(() => (expect(heard).toBe(sent), true), { timeout: 5_000 });
    expect(app.events.filter(({ type }) => /gap|fault/.test(type))).toEqual([]);
  });

  it('never leaves the subscription that shows a worker to be alive', async () => {
    tokens.lifetime = 300;
    const requests: string[] = [];
    const proxy = await startProxy(redis, { rewrite: (request) => void requests.push(request) });
    const app = await start({
      options: { connection: { url: proxy.url, credentials: tokens.credentials } },
      providers: [handler(OnListItem('jobs'), () => {})],
    });
    await tokens.issue();
    const presence = new RegExp(` sub=1 .* user=token-${tokens.serial} `);
    await until(async () => presence.test(String(await redis.client.client('LIST'))));
    await app.close();
    await proxy.close();
    expect(requests.filter((request) => request.includes('unsubscribe'))).toEqual([]);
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

describe('a server that speaks no RESP3', () => {
  const redis = useRedis(['--rename-command', 'HELLO', '']);
  const tokens = useTokens(() => [redis.client]);
  const start = useAppsOf((options) => RedisMqModule.forRoot(options));

  it('logs a subscriber in again, and tells of the gap', async () => {
    tokens.lifetime = 300;
    let heard: unknown;
    const app = await start({
      options: { connection: { url: redis.url, credentials: tokens.credentials } },
      providers: [handler(OnChannel('news'), (text) => (heard = text))],
    });
    await tokens.issue();
    const gap = await until(() => app.events.find(({ type }) => type === 'gap'));
    expect(gap).toMatchObject({ subscriptions: ['news'] });
    await until(async () => (await tokens.usersOf(tokens.serial - 1)) === 0);
    await app.channels.publish('news', 'after');
    expect(await until(() => heard)).toBe('after');
  });
});

it('reads RESP3 as RESP2 for ioredis 5, wherever a chunk ends, and leaves payloads alone', () => {
  const payload = '$10\r\n>3\r\n%1\r\n\xff\n\r\n';
  const rest = `$7\r\nmessage\r\n$0\r\n\r\n${payload}+OK\r\n`;
  const given = Buffer.from(`%1\r\n+proto\r\n:3\r\n>3\r\n${rest}`, 'latin1');
  for (const size of range(given.length).map((n) => n + 1)) {
    const translate = createTranslator();
    const starts = range(Math.ceil(given.length / size)).map((n) => n * size);
    const chunks = starts.map((at) => translate(given.subarray(at, at + size)));
    expect(Buffer.concat(chunks).toString('latin1')).toBe(`*2\r\n+proto\r\n:3\r\n*3\r\n${rest}`);
  }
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
