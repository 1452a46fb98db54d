import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { afterEach, beforeAll, beforeEach, describe, expect, it } from '@jest/globals';
import type { ClusterOptions, Redis } from 'ioredis';
import { OnChannel, OnListItem, OnPattern, OnStreamMessage, RedisMqModule } from 'nestjs-redis-mq';
import { deliveryContract } from '../contract/delivery.js';
import { durabilityContract } from '../contract/durability.js';
import { throttlingContract } from '../contract/throttling.js';
import { handler, range, useAppsOf } from '../support/app.js';
import { useCluster } from '../support/cluster.js';
import { useRedis } from '../support/redis.js';
import { useSentinel } from '../support/sentinel.js';
import { sources } from '../support/sources.js';
import { untilStats } from '../support/stats.js';
import { enableTls } from '../support/tls.js';
import { durableKinds, tour } from '../support/tour.js';
import { QUEUES, Traffic } from '../support/traffic.js';
import { until } from '../support/until.js';
import { startWorker, type Worker } from '../support/worker.js';

// The rules under test are read from the manual, so the two cannot differ.
const manual = readFileSync(new URL('../../docs/deployment.md', import.meta.url), 'utf8');
const LEAST_ACL = /^ACL SETUSER worker (.+)$/m.exec(manual)![1]!;
const rulesFor = (feature: string) =>
  new RegExp(`^\\| ${feature} +\\| \`(.+?)\``, 'm').exec(manual)![1]!.replaceAll('\\|', '|');

const login = { username: 'worker', password: 'secret' };
const prefix = 'shop:';

async function grant(client: Redis, ...features: string[]) {
  const rules = [LEAST_ACL, ...features.map(rulesFor)].join(' ').split(' ');
  await client.call('ACL', 'SETUSER', 'worker', 'reset', ...rules);
  await client.acl('LOG', 'RESET');
}

/** The commands, keys and channels that Redis has denied. */
async function denied(client: Redis) {
  const entries = (await client.acl('LOG', 128)) as string[][];
  return entries.map((entry) => entry[entry.indexOf('object') + 1]!);
}

describe('one server, over TLS', () => {
  const redis = useRedis();
  let connection: typeof login & { url: string; tls: { ca?: string } };
  const start = useAppsOf((options) => RedisMqModule.forRoot({ connection, prefix, ...options }));

  beforeAll(async () => {
    const { ports, tls } = await enableTls(redis);
    connection = { url: `rediss://127.0.0.1:${ports[0]}`, tls, ...login };
  });

  describe('with the least ACL', () => {
    beforeEach(() => grant(redis.client));
    afterEach(async () => {
      const optional = /^(info|subscribe|pubsub\|numsub)$/;
      expect((await denied(redis.client)).filter((name) => !optional.test(name))).toEqual([]);
    });

    describe.each(sources.filter(({ title }) => !/channel|pattern/.test(title)))(
      '$title',
      (source) => {
        deliveryContract(start, source);
        if (source.target) durabilityContract(start, source, source.target);
        if (source.target) throttlingContract(start, source, source.target);
      },
    );

    it.each(Object.entries(durableKinds))('delays, retries and redrives in a %s', (_, kind) =>
      tour(start, kind('jobs')),
    );

    it('trims and administers a stream', async () => {
      const target = { stream: 'jobs', group: 'workers' };
      const on = OnStreamMessage('jobs', { group: 'workers', retention: { maxLength: 10 } });
      const worker = await start({ providers: [handler(on, () => {})] });
      await worker.streams.addMany('jobs', range(500));
      await until(async () => (await redis.client.xlen('shop:jobs')) < 500);
      await untilStats(worker, target);
      await worker.close();

      const { admin } = await start();
      expect(await admin.range('jobs', { newestFirst: true, limit: 1 })).toMatchObject([
        { payload: 499 },
      ]);
      expect(await admin.createConsumer(target, 'guest')).toBe(true);
      expect(await admin.consumers(target)).toMatchObject([{ name: 'guest' }]);
      expect(await admin.deleteConsumer(target, 'guest')).toBe(0);
      await admin.rewindGroup(target, 'latest');
      expect(await admin.destroyGroup(target)).toBe(true);
    });

    it('cancels a delayed message', async () => {
      const { delayed } = await start();
      const id = await delayed.schedule('jobs', 1, { delay: 60_000 });
      expect(await delayed.cancel('jobs', id)).toBe(true);
    });
  });

  describe('a killed worker', () => {
    let worker: Worker;
    afterEach(() => worker.kill());

    it.each([
      ['when its lease ends, with the least ACL', [], 1_000],
      ['long before its lease ends, with the rules for that', ['Quick takeover'], 600_000],
    ])('has its messages recovered %s', async (_, features, lease) => {
      await grant(redis.client, ...features);
      worker = await startWorker({
        options: { connection, prefix },
        handlers: [{ on: 'list', source: 'jobs', options: { lease }, act: { hold: true } }],
      });
      await worker.call('ListProducer', 'push', 'jobs', 1);
      await until(() => worker.runs('started').length === 1);
      let attempt = 0;
      const on = OnListItem('jobs', { lease });
      await start({ providers: [handler(on, (_item, ctx) => (attempt = ctx.attempt))] });
      await worker.kill();
      expect(await until(() => attempt)).toBe(2);
    });
  });

  it('carries channels and patterns with the rules for them', async () => {
    await grant(redis.client, 'Channels and patterns');
    const seen: string[] = [];
    const app = await start({
      providers: [OnChannel('news', { name: 'a' }), OnPattern('news.*', { name: 'b' })].map((on) =>
        handler(on, (text) => seen.push(text)),
      ),
    });
    await app.channels.publish('news', 'plain');
    await app.channels.publish('news.sport', 'matched');
    await until(() => seen.length === 2);
    await app.close();
    expect(await denied(redis.client)).toEqual(['info']);
  });

  it('waits for replicas, selects a database and reads INFO with the rules for them', async () => {
    await grant(redis.client, '`waitForReplicas`', 'A database other than 0', 'Watching memory');
    const options = {
      connection: { ...connection, db: 2 },
      waitForReplicas: 1,
      sendTimeout: 3_000,
    };
    const app = await start({ options });
    await expect(app.lists.push('jobs', 1)).rejects.toThrow(/only 0 of 1 replicas/);
    expect(await redis.cli('-n', 2, 'LLEN', 'shop:jobs')).toBe('1');
    expect(await denied(redis.client)).toEqual([]);
  });

  describe('names the cause', () => {
    beforeEach(() => grant(redis.client));

    it('of a wrong password', async () => {
      const options = { connection: { ...connection, password: 'wrong' } };
      await expect(start({ options })).rejects.toThrow(/refused the login/);
    });

    it('of a key outside the ACL', async () => {
      const options = { prefix: 'other:' };
      const providers = [handler(OnListItem('jobs'), () => {})];
      await expect(start({ options, providers })).rejects.toThrow(/NOPERM/);
      await expect((await start({ options })).lists.push('jobs', 1)).rejects.toThrow(
        /NOPERM.*It was not stored/,
      );
    });

    it('of a channel outside the ACL', async () => {
      const providers = [handler(OnChannel('news'), () => {})];
      await expect(start({ providers })).rejects.toThrow(/refused to subscribe to "news": NOPERM/);
    });

    it('of a certificate that it cannot trust', async () => {
      const distrustful = { ...connection, tls: { ...connection.tls, ca: undefined } };
      const app = await start({ options: { connection: distrustful, sendTimeout: 500 } });
      await expect(app.lists.push('jobs', 1)).rejects.toThrow(/self.signed certificate/);
      expect(app.logs.join()).toMatch(/self.signed certificate/);
    });

    it('of a forbidden WAIT', async () => {
      await expect(start({ options: { waitForReplicas: 1 } })).rejects.toThrow(/WAIT.*NOPERM/);
    });
  });
});

describe('a Cluster, over TLS, with the least ACL and the rules for a Cluster', () => {
  const cluster = useCluster();
  let connection: ClusterOptions & { cluster: { host: string; port: number }[] };
  const start = useAppsOf((options) => RedisMqModule.forRoot({ connection, prefix, ...options }));

  beforeAll(async () => {
    const { ports, tls } = await enableTls(...cluster.nodes);
    // The nodes announce their plain ports.
    const seeds = ports.map((port) => ({ host: '127.0.0.1', port }));
    const natMap = Object.fromEntries(
      cluster.nodes.map(({ server }, index) => [`127.0.0.1:${server.port}`, seeds[index]!]),
    );
    connection = { cluster: seeds, natMap, redisOptions: { tls, ...login } };
  });

  const grantAll = (...features: string[]) =>
    Promise.all(cluster.nodes.map(({ client }) => grant(client, 'Cluster', ...features)));
  const traffic = new Traffic();
  afterEach(() => traffic.stop());

  it('follows a slot migration', async () => {
    await grantAll();
    const app = await start({ providers: traffic.providers });
    await traffic.start(app);
    await cluster.migrate(QUEUES.list);
    await traffic.untilFlowing();
    await traffic.expectNoLoss(app);
    expect(traffic.refusals).toEqual([]);
  });

  it.each(['in the URL', 'beside the nodes'])(
    'reaches every node from one, by a login %s',
    async (place) => {
      await grantAll();
      const { cluster: seeds, natMap, redisOptions } = connection;
      const isInUrl = place === 'in the URL';
      const url = `rediss://${isInUrl ? 'worker:secret@' : ''}127.0.0.1:${seeds[0]!.port}`;
      const byUrl = { cluster: [url], natMap, tls: redisOptions!.tls, ...(isInUrl ? {} : login) };
      const app = await start({ options: { connection: byUrl } });
      await Promise.all(range(30).map((n) => app.lists.push(`jobs-${n}`, n)));
      for (const { client } of cluster.nodes) {
        expect(await client.client('LIST')).toMatch(/user=worker/);
      }
    },
  );

  it('speaks TLS to a rediss:// node with no other option', async () => {
    let firstByte: number | undefined;
    const node = createServer((socket) =>
      socket
        .on('error', () => {})
        .once('data', (data) => ((firstByte ??= data[0]), socket.destroy())),
    );
    await once(node.listen(0, '127.0.0.1'), 'listening');
    try {
      const nodes = [`rediss://127.0.0.1:${(node.address() as AddressInfo).port}`];
      await start({ options: { connection: { cluster: nodes } } });
      const TLS_HANDSHAKE = 0x16;
      expect(await until(() => firstByte)).toBe(TLS_HANDSHAKE);
    } finally {
      node.close();
    }
  });

  it('carries sharded channels with the rules for them', async () => {
    await grantAll('Sharded channels');
    let heard: unknown;
    const providers = [handler(OnChannel('news'), (text) => (heard = text))];
    const app = await start({ options: { shardedPubSub: true }, providers });
    await app.channels.publish('news', 'sharded');
    expect(await until(() => heard)).toBe('sharded');
  });
});

describe('Sentinel', () => {
  const set = useSentinel();
  const start = useAppsOf((options) => RedisMqModule.forRoot(options));

  it('uses "tls" for the primary', async () => {
    const { ports, tls } = await enableTls(set.primary);
    const natMap = {
      [`127.0.0.1:${set.primary.server.port}`]: { host: '127.0.0.1', port: ports[0]! },
    };
    const app = await start({ options: { connection: { ...set.connection, natMap, tls } } });
    await app.lists.push('jobs', 1);
    expect(await set.primary.client.llen('jobs')).toBe(1);
  });
});
