import { describe, expect, it } from '@jest/globals';
import { Cluster, Redis } from 'ioredis';
import { OnChannel, OnListItem, REDIS_CLIENT, RedisMqModule } from 'nestjs-redis-mq';
import { RedisStreamsClient } from 'nestjs-redis-mq/transport';
import { lastValueFrom } from 'rxjs';
import { handler, useAppsOf } from '../support/app.js';
import { useCli } from '../support/cli.js';
import { useCluster } from '../support/cluster.js';
import { useRedis } from '../support/redis.js';
import { useSentinel } from '../support/sentinel.js';
import { useTlsProxies } from '../support/tls.js';
import { until } from '../support/until.js';

const start = useAppsOf((options) => RedisMqModule.forRoot({ sendTimeout: 5_000, ...options }));
const secure = useTlsProxies();

/** Resolves every name to loopback. */
const lookup: any = (_name, { all }, done) =>
  all ? done(null, [{ address: '127.0.0.1', family: 4 }]) : done(null, '127.0.0.1', 4);

/** Opens each sort of connection: shared, blocking, subscribed, the app's own and a copy of that. */
async function expectToWork(connection: any) {
  const seen: unknown[] = [];
  const note = (payload) => void seen.push(payload);
  const app = await start({
    options: { connection, prefix: 'shop:' },
    providers: [handler(OnListItem('jobs'), note), handler(OnChannel('news'), note)],
  });
  await app.lists.push('jobs', 1);
  await app.channels.publish('news', 2);
  await until(() => seen.length === 2);
  const own = app.module.get<Redis>(REDIS_CLIENT);
  const copy = own.duplicate();
  await Promise.all([own.get('a'), copy.get('a')]).finally(() => copy.disconnect());
  await app.close();
  expect(app.logs).toEqual([]);
}

describe('one server', () => {
  const redis = useRedis();
  const cli = useCli(redis);
  const host = 'localhost';

  it.each([
    ['a URL', ({ port, ca }) => ({ url: `rediss://${host}:${port}`, tls: { ca } })],
    ['options', ({ port, ca }) => ({ host, port, tls: { ca } })],
    ['a client', ({ port, ca }) => new Redis({ host, port, tls: { ca }, lazyConnect: true })],
  ])('hears its name from %s', async (_, connectionTo) => {
    const proxy = await secure(redis);
    await expectToWork(connectionTo(proxy));
    expect([...proxy.names]).toEqual([host]);
  });

  it('hears its name from the transport and the CLI', async () => {
    const { port, ca, caFile, names } = await secure(redis);
    const url = `rediss://${host}:${port}`;
    const client = new RedisStreamsClient({ connection: { url, tls: { ca } } });
    await lastValueFrom(client.emit('created', 1), { defaultValue: null });
    await client.close();
    await cli.json('stats', '--url', url, '--tls-ca', caFile);
    expect([...names]).toEqual([host]);
  });

  it('hears the "servername" that was given', async () => {
    const { port, ca, names } = await secure(redis, 'DNS:given.test');
    await expectToWork({ host, port, tls: { ca, servername: 'given.test' } });
    expect([...names]).toEqual(['given.test']);
  });

  it('never hears an address as a name', async () => {
    const { port, ca, names } = await secure(redis, 'IP:127.0.0.1');
    await expectToWork({ host: '127.0.0.1', port, tls: { ca } });
    expect([...names]).toEqual([false]);
  });

  it('hears its own name from a copy of REDIS_CLIENT that was made for it', async () => {
    const [first, second] = [await secure(redis), await secure(redis, 'DNS:second.test')];
    const tls = { ca: [first.ca, second.ca], lookup };
    const app = await start({ options: { connection: { host, port: first.port, tls } } });
    const own = app.module.get<Redis>(REDIS_CLIENT);
    const copy = own.duplicate({ host: 'second.test', port: second.port });
    await copy.ping().finally(() => copy.disconnect());
    expect([...second.names]).toEqual(['second.test']);
  });
});

describe('a Cluster that is reached by a name', () => {
  const cluster = useCluster();

  /** The seed has a certificate for its name alone. Each node is announced, and certified, as given. */
  async function secureNodes(hostOf: (at: number) => string, subjectOf: (at: number) => string) {
    const seed = await secure(cluster.nodes[0]!.server);
    const nodes = await Promise.all(
      cluster.nodes.map(({ server }, at) => secure(server, subjectOf(at))),
    );
    const natMap = Object.fromEntries(
      cluster.nodes.map(({ server }, at) => [
        `127.0.0.1:${server.port}`,
        { host: hostOf(at), port: nodes[at]!.port },
      ]),
    );
    const tls = { ca: [seed, ...nodes].map(({ ca }) => ca), lookup };
    const seeds = [{ host: 'localhost', port: seed.port }];
    return { seed, nodes, connection: { cluster: seeds, natMap, redisOptions: { tls } } };
  }
  const address = () => '127.0.0.1';

  it('names each node that announces a name', async () => {
    const nameOf = (at: number) => `node-${at}.test`;
    const { seed, nodes, connection } = await secureNodes(nameOf, (at) => `DNS:${nameOf(at)}`);
    await expectToWork(connection);
    const heard = [seed, ...nodes].map(({ names }) => [...names]);
    expect(heard).toEqual([['localhost'], ['node-0.test'], ['node-1.test'], ['node-2.test']]);
  });

  it.each(['DNS:localhost', 'IP:127.0.0.1'])(
    'trusts a node that announces an address, with a certificate for %s',
    async (subject) => expectToWork((await secureNodes(address, () => subject)).connection),
  );

  it("does so for the app's own client", async () => {
    const { cluster: seeds, ...options } = (await secureNodes(address, () => 'DNS:localhost'))
      .connection;
    const dnsLookup = (_, done) => done(null, '127.0.0.1');
    await expectToWork(new Cluster(seeds, { ...options, dnsLookup, lazyConnect: true }));
  });

  it('trusts no node whose certificate is for another name', async () => {
    const { connection } = await secureNodes(address, () => 'DNS:other.test');
    const app = await start({ options: { connection, sendTimeout: 500 } });
    await expect(app.lists.push('jobs', 1)).rejects.toThrow();
    for (const { client } of cluster.nodes) expect(await client.dbsize()).toBe(0);
  });
});

describe('Sentinel', () => {
  const set = useSentinel();

  it('and its primary each hear their own name', async () => {
    const sentinel = await secure(set.sentinels[0]!.server, 'DNS:sentinel.test');
    const primary = await secure(set.primary.server, 'DNS:primary.test');
    await expectToWork({
      name: set.connection.name,
      sentinels: [{ host: 'sentinel.test', port: sentinel.port }],
      updateSentinels: false,
      natMap: {
        [`127.0.0.1:${set.primary.server.port}`]: { host: 'primary.test', port: primary.port },
      },
      sentinelTLS: { ca: sentinel.ca, lookup },
      tls: { ca: primary.ca, lookup },
    });
    expect([[...sentinel.names], [...primary.names]]).toEqual([
      ['sentinel.test'],
      ['primary.test'],
    ]);
  });
});
