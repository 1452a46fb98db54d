import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, beforeEach } from '@jest/globals';
import { range } from './app.js';
import { isPrimary, type Node, startNode, stopNode, untilReplicated } from './cluster.js';
import { until } from './until.js';

const HOST = '127.0.0.1';
const NAME = 'queues';

/** Its fields are set in `beforeEach`: read them inside tests and hooks. */
export interface TestSentinel {
  /** The roles that they start in. */
  primary: Node;
  replica: Node;
  sentinels: Node[];
  /** The module's `connection`. */
  connection: { name: string; sentinels: { host: string; port: number }[] };
  /** Orders a failover, with the primary still running. */
  failOver(): Promise<void>;
  untilPromoted(): Promise<unknown>;
}

/** Gives each test a primary, its replica and three Sentinels, all on loopback. */
export function useSentinel(): TestSentinel {
  const nodes: Node[] = [];
  const start = async (options: Parameters<typeof startNode>[0]) => {
    nodes.push(await startNode(options));
    return nodes.at(-1)!;
  };
  const set = {
    async failOver() {
      await until(() => set.sentinels[0]!.client.call('SENTINEL', 'FAILOVER', NAME));
      await set.untilPromoted();
    },
    untilPromoted: () => until(() => isPrimary(set.replica), { timeout: 40_000 }),
  } as TestSentinel;

  beforeEach(async () => {
    const args = ['--repl-diskless-sync-delay', '0'];
    set.primary = await start({ args });
    const { port, dir } = set.primary.server;
    set.replica = await start({ args: [...args, '--replicaof', HOST, String(port)] });
    await untilReplicated(set.primary);

    set.sentinels = [];
    for (const index of range(3)) {
      const configFile = join(dir, `sentinel-${index}.conf`);
      const lines = [
        `sentinel monitor ${NAME} ${HOST} ${port} 2`,
        `sentinel down-after-milliseconds ${NAME} 2000`,
        `sentinel failover-timeout ${NAME} 4000`,
      ];
      writeFileSync(configFile, lines.join('\n'));
      set.sentinels.push(await start({ configFile, args: ['--sentinel'] }));
    }
    for (const { client } of set.sentinels) {
      await until(async () => /slaves=1,sentinels=3/.test(await client.info('sentinel')));
      // A Sentinel counts the others before it has connected to them, and until then clients pass them over.
      const others = () => client.call('SENTINEL', 'SENTINELS', NAME);
      await until(async () => !String(await others()).includes('disconnected'));
    }
    const sentinels = set.sentinels.map(({ server }) => ({ host: HOST, port: server.port }));
    set.connection = { name: NAME, sentinels };
  });

  afterEach(async () => {
    for (const node of nodes.splice(0).toReversed()) await stopNode(node);
  });

  return set;
}
