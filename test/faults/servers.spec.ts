import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import { defineJob, OnJob, OnListItem, OnStreamMessage, RedisMqModule } from 'nestjs-redis-mq';
import { type RedisServer, startRedis } from '../../scripts/redis-server.mjs';
import { handler, range, useAppsOf } from '../support/app.js';
import { useCli } from '../support/cli.js';
import { useCluster, useReplica } from '../support/cluster.js';
import { working } from '../support/jobs.js';
import { type Proxy, startProxy } from '../support/proxy.js';
import { useRedis } from '../support/redis.js';
import { sources } from '../support/sources.js';
import { untilStats } from '../support/stats.js';
import { durableKinds, tour } from '../support/tour.js';
import { until } from '../support/until.js';

const start = useAppsOf((options) => RedisMqModule.forRoot({ sendTimeout: 1_000, ...options }));
const worker = [handler(OnListItem('jobs'), () => {})];

describe('a connection of the wrong kind', () => {
  const redis = useRedis();
  const cluster = useCluster();

  it('a URL of a Cluster node is refused, with the way to write it', async () => {
    const [owner] = await cluster.nodesOf('jobs');
    const options = { connection: cluster.nodes.find((node) => node !== owner)!.server.url };
    await expect(start({ options, providers: worker })).rejects.toThrow(/\{ cluster:/);
    await expect(start({ options }).then((app) => app.lists.push('jobs', 1))).rejects.toThrow(
      /\{ cluster:/,
    );
  });

  it('a single server given as a Cluster is refused', async () => {
    const connection = { cluster: [{ host: '127.0.0.1', port: redis.port }] };
    await expect(start({ options: { connection } })).rejects.toThrow(/cluster support disabled/);
  });

  it('a URL of a replica is named as the cause', async () => {
    const replica = await startRedis({ args: ['--replicaof', '127.0.0.1', String(redis.port)] });
    try {
      const app = await start({ options: { connection: replica.url }, providers: worker });
      await expect(app.lists.push('jobs', 1)).rejects.toThrow(/READONLY|replica/);
      expect(app.logs.join()).toMatch(/READONLY|replica/);
    } finally {
      await replica.stop();
    }
  });
});

describe('a server that is back after an outage', () => {
  const redis = useRedis();
  let proxy: Proxy;
  beforeAll(async () => void (proxy = await startProxy(redis)));
  afterAll(() => proxy.close());

  it('confirms a young send whose batch began with one that timed out', async () => {
    const app = await start({ options: { connection: proxy.url, sendTimeout: 5_000 } });
    proxy.refuse();
    await until(() => app.events.some((event) => 'state' in event && event.state === 'down'));
    const old = app.lists.push('jobs', 'old').catch((error) => error);
    const sentAt = performance.now();
    await until(() => performance.now() > sentAt + 2_000);
    const young = app.lists.push('jobs', 'young').catch((error) => error);

    // Both leave in one batch, which Redis holds back until the older has timed out.
    await redis.client.client('PAUSE', 60_000, 'WRITE');
    proxy.restore();
    await old;
    await redis.client.client('UNPAUSE');
    expect(await old).toMatchObject({ mayHaveBeenStored: true });
    expect(await young).not.toBeInstanceOf(Error);
  });
});

describe('a primary whose replica lags', () => {
  const MIB = 2 ** 20;
  const redis = useRedis(['--maxmemory', '30mb']);
  const replica = useReplica(redis);
  const cli = useCli(redis);
  const usedMemory = async () =>
    Number(/used_memory:(\d+)/.exec(await redis.client.info('memory'))![1]);

  beforeAll(async () => {
    process.kill(replica.server.pid, 'SIGSTOP');
    while ((await usedMemory()) < 40 * MIB)
      await redis.client.set('overwritten', Buffer.alloc(MIB));
  });

  const payloads = range(200).map(() => 'x'.repeat(20_000));
  it.each([
    {
      title: 'jobs',
      setup: working(() => 1, { concurrency: 50 }),
      send: (app) => app.jobs.addMany('work', payloads),
      target: { job: 'work' },
      kept: () => redis.client.hlen('work'),
    },
    {
      title: 'a stream',
      setup: { providers: [handler(OnStreamMessage('work', { group: 'g' }), () => {})] },
      send: (app) => app.streams.addMany('work', payloads),
      target: { stream: 'work', group: 'g' },
      kept: () => redis.client.xlen('work'),
    },
  ])('keeps the history of $title', async ({ setup, send, target, kept }) => {
    const app = await start({ ...setup, options: { connection: redis.url } });
    await send(app);
    await untilStats(app, target);
    await app.close();

    // A worker trims as it starts, with a script that asks how full Redis is.
    const monitor = await redis.client.monitor();
    let hasTrimmed = false;
    monitor.on('monitor', (_, [name], from) => (hasTrimmed ||= name === 'INFO' && from === 'lua'));
    await start({ ...setup, options: { connection: redis.url } });
    await until(() => hasTrimmed).finally(() => monitor.disconnect());
    expect(await kept()).toBe(payloads.length);
  });

  it('is not called full by doctor', async () => {
    const findings = JSON.parse((await cli.run('doctor', '--json')).out);
    expect(findings.find(({ check }) => check === 'memory')).toMatchObject({
      level: 'ok',
      message: expect.stringMatching(/^[\d.]+ MiB of 30 MiB used/),
    });
  });
});

const renamedAway = (...commands: string[]) =>
  commands.flatMap((command) => ['--rename-command', command, '']);

describe('a server without the commands that the least ACL leaves out', () => {
  const optional = 'INFO PERSIST PUBSUB SUBSCRIBE SCAN CONFIG CLIENT SCRIPT KEYS WAIT HELLO';
  const redis = useRedis(renamedAway(...optional.split(' ')));
  const cli = useCli(redis);

  it.each(Object.entries(durableKinds))('delays, retries and redrives in a %s', (_, kind) =>
    tour(start, kind('jobs'), { connection: redis.url }),
  );

  it('removes a queue, and is examined by doctor', async () => {
    const app = await start({ options: { connection: redis.url } });
    await app.lists.push('jobs', 1);
    expect((await cli.json('doctor')).map(({ check }) => check)).toContain('server');
    expect(await app.admin.remove({ list: 'jobs' }, { force: true })).toBe(true);
  });

  it('trims the history of jobs and of streams', async () => {
    const retention = { maxLength: 10 };
    const job = defineJob<number>('work', { retention });
    const app = await start({
      options: { connection: redis.url },
      providers: [
        handler(OnJob(job, { name: 'a' }) as MethodDecorator, () => {}),
        handler(OnStreamMessage('orders', { group: 'g', name: 'b', retention }), () => {}),
      ],
    });
    await Promise.all([
      app.jobs.addMany(job, range(50)),
      app.streams.addMany('orders', range(500)),
    ]);
    await until(async () => (await redis.client.hlen('work')) === 10);
    await until(async () => (await redis.client.xlen('orders')) < 500);
    await app.close();
    expect(app.logs).toEqual([]);
  });
});

describe.each([
  ['EVAL renamed away', renamedAway('EVAL')],
  ['EVAL and EVALSHA renamed away', renamedAway('EVAL', 'EVALSHA')],
  ['an ACL that forbids scripts', '--user default on nopass ~* &* +@all -@scripting'.split(' ')],
])('a server with %s', (_, args) => {
  const redis = useRedis(args);
  const cli = useCli(redis);

  it('is said to have scripts turned off', async () => {
    await expect(start({ options: { connection: redis.url } })).rejects.toThrow(
      /^Scripts are turned off.*needs EVAL and EVALSHA/,
    );
    await redis.client.lpush('jobs', 1);
    expect(await Promise.all([cli.run('stats', 'jobs'), cli.run('doctor')])).toMatchObject([
      { code: 3, err: expect.stringContaining('has scripts turned off') },
      { code: 4, out: expect.stringMatching(/^problem +scripts .*turned off/m) },
    ]);
  });
});

describe('a server without TIME', () => {
  const redis = useRedis(renamedAway('TIME'));

  it('stops the start, and names the command', () =>
    expect(start({ options: { connection: redis.url } })).rejects.toThrow(
      "start-up check: ERR unknown command 'time'",
    ));
});

describe('a script that fails after its write', () => {
  // The receipt of a send is written last, with SET.
  const redis = useRedis('--user default on nopass ~* &* +@all -set'.split(' '));

  it.each(
    sources.filter(({ target }) => target && !('stream' in target && target.stream !== 'jobs')),
  )('may have stored the message, for $title', async (source) => {
    const app = await start({ options: { connection: redis.url } });
    await expect(source.send(app, 1)).rejects.toMatchObject({
      mayHaveBeenStored: true,
      message: expect.not.stringContaining('user_script'),
    });
    expect(await redis.client.exists('jobs')).toBe(1);
  });
});

// `npm run test:redis-6` unpacks the server and sets this.
const binary = process.env.REDIS_6_SERVER_BIN;

(binary ? describe : describe.skip)('Redis 6', () => {
  let server: RedisServer;
  beforeAll(async () => void (server = await startRedis({ binary })));
  afterAll(() => server.stop());

  it.each([
    ['a worker', worker],
    ['an app that only sends', []],
  ])('stops %s at start-up, and names the version needed', async (_, providers) => {
    const options = { connection: server.url };
    await expect(start({ options, providers })).rejects.toThrow(/too old.*Redis 7\.0 or later/);
  });
});
