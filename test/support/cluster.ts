import { afterAll, beforeAll, beforeEach } from '@jest/globals';
import { Redis } from 'ioredis';
import { type RedisServer, startRedis } from '../../scripts/redis-server.mjs';
import { range } from './app.js';
import { until } from './until.js';

const HOST = '127.0.0.1';
const SLOTS = 16_384;
const PRIMARIES = 3;

/** A server, and a client that speaks to it alone. */
export interface Node {
  server: RedisServer;
  client: Redis;
}

export async function startNode(options: Parameters<typeof startRedis>[0]): Promise<Node> {
  const server = await startRedis(options);
  // Tests kill servers on purpose. A command that fails still rejects.
  return { server, client: new Redis(server.url).on('error', () => {}) };
}

export async function stopNode({ server, client }: Node): Promise<void> {
  client.disconnect();
  await server.stop();
}

export const isPrimary = async ({ client }: Node) => (await client.role())[0] === 'master';

/** Waits until a replica has everything that its primary has now. */
export async function untilReplicated(primary: Node): Promise<void> {
  // WAIT covers the writes of its own connection, and so all that came before them.
  await primary.client.eval("redis.call('PUBLISH', 'replicated', '')", 0);
  await until(async () => (await primary.client.wait(1, 100)) > 0);
}

/** Gives the enclosing file or `describe` a replica of `primary`. Its fields are set in `beforeAll`. */
export function useReplica(primary: Node): Node {
  const replica = {} as Node;
  beforeAll(async () => {
    await primary.client.config('SET', 'repl-diskless-sync-delay', 0);
    const args = ['--replicaof', HOST, String(primary.server.port)];
    Object.assign(replica, await startNode({ args }));
    await untilReplicated(primary);
  });
  afterAll(() => stopNode(replica));
  return replica;
}

/** Three primaries on loopback, each with a replica if asked. */
export class TestCluster {
  readonly nodes: Node[] = [];

  /** The module's `connection`. */
  get connection() {
    return { cluster: this.nodes.map(({ server }) => ({ host: HOST, port: server.port })) };
  }

  async start({ replicas = false, args = [] as string[] } = {}): Promise<void> {
    const clustered = ['--cluster-enabled', 'yes', '--repl-diskless-sync-delay', '0', ...args];
    for (const _ of range(replicas ? 2 * PRIMARIES : PRIMARIES)) {
      this.nodes.push(await startNode({ args: clustered }));
    }
    const edge = (index: number) => Math.floor((SLOTS * index) / PRIMARIES);
    for (const [index, { client }] of this.nodes.entries()) {
      await client.cluster('SET-CONFIG-EPOCH', index + 1);
      if (index < PRIMARIES)
        await client.cluster('ADDSLOTSRANGE', edge(index), edge(index + 1) - 1);
    }
    for (const [index, { client }] of this.nodes.entries()) {
      for (const { server } of this.nodes.slice(0, index)) {
        await client.cluster('MEET', HOST, server.port);
      }
    }
    for (const [index, { client }] of this.nodes.slice(PRIMARIES).entries()) {
      const primary = await idOf(this.nodes[index]!);
      await until(() => client.cluster('REPLICATE', primary));
    }
    await this.untilWhole();
  }

  /** Waits until every node serves, and lists every other as a primary or a replica. */
  async untilWhole(): Promise<void> {
    for (const { client } of this.nodes) {
      await until(async () => (await client.cluster('INFO')).includes('cluster_state:ok'));
      await until(
        async () => {
          const members = (await client.cluster('SLOTS')).flatMap((slots) => slots.slice(2));
          return new Set(members.map((member: any) => member[1])).size === this.nodes.length;
        },
        { timeout: 30_000 },
      );
    }
  }

  async stop(): Promise<void> {
    await Promise.all(this.nodes.splice(0).map(stopNode));
  }

  /** Leaves no key, and no published message on its way between nodes. */
  async flush(): Promise<void> {
    for (const node of this.nodes) if (await isPrimary(node)) await node.client.flushall();
    // Redis leaves Nagle's algorithm on for the links that it opens, so a publish can reach the
    // other nodes tens of milliseconds after its reply, and be heard by the next test.
    await until(async () => {
      const reports = await Promise.all(this.nodes.map(({ client }) => client.cluster('INFO')));
      const total = (field: string) =>
        reports.reduce((sum, text) => sum + Number(text.match(`${field}:(\\d+)`)?.[1] ?? 0), 0);
      return total('publish_sent') === total('publish_received');
    });
  }

  slotOf(key: string): Promise<number> {
    return this.nodes[0]!.client.cluster('KEYSLOT', key);
  }

  /** The primary of a key, then its replica. */
  async nodesOf(key: string): Promise<[Node, ...Node[]]> {
    const slot = await this.slotOf(key);
    const ranges = await this.nodes[0]!.client.cluster('SLOTS');
    const [, , ...members] = ranges.find(([first, last]) => first <= slot && slot <= last)!;
    return members.map(([, port]) => this.nodes.find((node) => node.server.port === port)) as any;
  }

  /** Moves the slot of `key` to the next primary, one key at a time, calling `between` after each. */
  async migrate(key: string, between: () => unknown = () => {}): Promise<void> {
    const slot = await this.slotOf(key);
    const [from] = await this.nodesOf(key);
    const to = this.nodes[(this.nodes.indexOf(from) + 1) % PRIMARIES]!;
    const toId = await idOf(to);
    await to.client.cluster('SETSLOT', slot, 'IMPORTING', await idOf(from));
    await from.client.cluster('SETSLOT', slot, 'MIGRATING', toId);
    for (;;) {
      const [next] = await from.client.cluster('GETKEYSINSLOT', slot, 1);
      if (next === undefined) break;
      await from.client.call('MIGRATE', HOST, to.server.port, next, 0, 5_000);
      await between();
    }
    for (const { client } of new Set([to, from, ...this.nodes.slice(0, PRIMARIES)])) {
      await client.cluster('SETSLOT', slot, 'NODE', toId);
    }
  }
}

const idOf = ({ client }: Node) => client.cluster('MYID');

/** Gives the enclosing file or `describe` a Cluster of its own, empty at the start of each test. */
export function useCluster(): TestCluster {
  const cluster = new TestCluster();
  beforeAll(() => cluster.start());
  beforeEach(() => cluster.flush());
  afterAll(() => cluster.stop());
  return cluster;
}
