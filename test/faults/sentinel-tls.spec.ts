import { randomInt } from 'node:crypto';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, expect, it } from '@jest/globals';
import { Redis } from 'ioredis';
import { OnChannel, OnJob, RedisMqModule } from 'nestjs-redis-mq';
import { startRedis } from '../../scripts/redis-server.mjs';
import { handler, useAppsOf } from '../support/app.js';
import { isPrimary, type Node, stopNode, untilReplicated } from '../support/cluster.js';
import { untilState } from '../support/jobs.js';
import { makeTlsConfig } from '../support/tls.js';
import { Traffic } from '../support/traffic.js';
import { until } from '../support/until.js';

const HOST = '127.0.0.1';
const NAME = 'queues';
const PATIENT = { timeout: 60_000, interval: 50 };
// ioredis 5 keeps a timer for `disconnectTimeout` after it leaves a killed server.
const ADMIN = { username: 'admin', password: 'admin-secret', disconnectTimeout: 0 };

// With the default user off, and each of the app's users known to one side only, no mix-up logs in.
const EVERYWHERE = ['user default off', 'user admin on >admin-secret ~* &* +@all'];
const manual = readFileSync(new URL('../../docs/deployment.md', import.meta.url), 'utf8');
const ON_SERVERS = [
  `user worker ${/^ACL SETUSER worker (.+)$/m.exec(manual)![1]} &shop:* +publish +subscribe +unsubscribe +pubsub|numsub +wait`,
  'masteruser admin',
  'masterauth admin-secret',
  'repl-diskless-sync-delay 0',
];
const ON_SENTINELS = [
  'user finder on >finder-secret &+switch-master +subscribe +sentinel|get-master-addr-by-name +sentinel|sentinels',
  'sentinel sentinel-user admin',
  'sentinel sentinel-pass admin-secret',
];

/** The plain port is for the test's own client. Servers announce only the TLS one. */
type TlsNode = Node & { tlsPort: number };

const nodes: TlsNode[] = [];
const traffic = new Traffic();
let folder: string;
let config: ReturnType<typeof makeTlsConfig>;
let primary: TlsNode;
let replica: TlsNode;
let sentinels: TlsNode[];

afterEach(() => traffic.stop());
const start = useAppsOf((options) => RedisMqModule.forRoot(options));

async function startTlsNode(lines: string[], args: string[] = []): Promise<TlsNode> {
  const configFile = join(folder, `${nodes.length}.conf`);
  // Redis refuses a port that is taken, and then another is tried.
  const node = await until(async () => {
    const tlsPort = randomInt(22_000, 32_000);
    const all = [...config.lines, `tls-port ${tlsPort}`, ...EVERYWHERE, ...lines];
    writeFileSync(configFile, all.join('\n'));
    const server = await startRedis({ configFile, args });
    const client = new Redis(server.url, ADMIN);
    return { server, tlsPort, client: client.on('error', () => {}) };
  }, PATIENT);
  nodes.push(node);
  return node;
}

beforeAll(async () => {
  folder = mkdtempSync(join(tmpdir(), 'redis-mq-'));
  config = makeTlsConfig(folder);
  primary = await startTlsNode(ON_SERVERS);
  replica = await startTlsNode([...ON_SERVERS, `replicaof ${HOST} ${primary.tlsPort}`]);
  await untilReplicated(primary);

  const lines = [
    ...ON_SENTINELS,
    `sentinel monitor ${NAME} ${HOST} ${primary.tlsPort} 2`,
    `sentinel auth-user ${NAME} admin`,
    `sentinel auth-pass ${NAME} admin-secret`,
    // A slow machine must not start a failover of its own.
    `sentinel down-after-milliseconds ${NAME} 120000`,
  ];
  sentinels = [
    await startTlsNode(lines, ['--sentinel']),
    await startTlsNode(lines, ['--sentinel']),
  ];
  for (const { client } of sentinels) {
    await until(async () => /slaves=1,sentinels=2/.test(await client.info('sentinel')), PATIENT);
  }
}, 180_000);

afterAll(async () => {
  for (const node of nodes.toReversed()) await stopNode(node);
  rmSync(folder, { recursive: true, force: true });
});

async function failOver() {
  await until(() => sentinels[0]!.client.call('SENTINEL', 'FAILOVER', NAME), PATIENT);
  await until(() => isPrimary(replica), PATIENT);
  for (const { client } of sentinels) {
    await until(async () => {
      const address = await client.call('SENTINEL', 'GET-MASTER-ADDR-BY-NAME', NAME);
      return (address as string[])[1] === String(replica.tlsPort);
    }, PATIENT);
  }
}

/** The connections of one user, as lines of `CLIENT LIST`. */
async function clientsOf({ client }: Node, user: string) {
  const lines = String(await client.client('LIST')).split('\n');
  return lines.filter((line) => line.includes(` user=${user} `));
}

async function expectOnlyTls(node: TlsNode, user: string) {
  const ports = (await clientsOf(node, user)).map((line) => /laddr=\S+:(\d+)/.exec(line)![1]);
  expect(new Set(ports)).toEqual(new Set([String(node.tlsPort)]));
}

it('works through a failover, with TLS and a user each for Sentinels and servers', async () => {
  const heard: string[] = [];
  const connection = {
    name: NAME,
    sentinels: sentinels.map(({ tlsPort }) => ({ host: HOST, port: tlsPort })),
    sentinelUsername: 'finder',
    sentinelPassword: 'finder-secret',
    sentinelTLS: config.tls,
    username: 'worker',
    password: 'secret',
    tls: config.tls,
  };
  const app = await start({
    options: { connection, prefix: 'shop:' },
    providers: [
      ...traffic.providers,
      handler(OnChannel('news'), (text) => heard.push(text)),
      handler(OnJob('work'), (n) => n * 2),
    ],
  });

  async function expectWorkOn(node: TlsNode, id: string) {
    await traffic.untilFlowing();
    await until(async () => (await app.channels.publish('news', id), heard.includes(id)), PATIENT);
    await app.jobs.add('work', 21, { id });
    expect(await untilState(app, id, 'completed')).toMatchObject({ result: 42 });
    await expectOnlyTls(node, 'worker');
  }

  await traffic.start(app);
  await expectWorkOn(primary, 'before');
  for (const sentinel of sentinels) {
    // The app listens to each Sentinel for the announcement of a failover.
    await until(async () => (await clientsOf(sentinel, 'finder')).join().includes(' sub=1 '));
    await expectOnlyTls(sentinel, 'finder');
  }

  await untilReplicated(primary);
  await failOver();
  await primary.server.kill();
  await expectWorkOn(replica, 'after');
  expect(await app.jobs.get('work', 'before')).toMatchObject({ state: 'completed', result: 42 });
}, 240_000);
