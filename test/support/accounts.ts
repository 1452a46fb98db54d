import { fork } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { afterEach } from '@jest/globals';
import { range } from './app.js';
import type { TestRedis } from './redis.js';

const MAIN = fileURLToPath(new URL('account-worker.mjs', import.meta.url));

export interface Note {
  kind: 'started' | 'finished' | 'failed';
  account: string;
  /** Counts from 0 in each account. */
  n: number;
  source: string;
  pid: number;
}

/** `each` messages for every account, interleaved. Some fail once or twice before they succeed. */
export function movements(accounts: number, each: number) {
  return range(accounts * each).map((index) => ({
    account: `account ${index % accounts}`,
    n: Math.floor(index / accounts),
    failures: index % 7 === 0 ? 1 + (index % 2) : 0,
  }));
}

/** Worker processes with four slots each. Their one journal in Redis orders notes without a clock. */
export function useAccountWorkers(redis: TestRedis) {
  const kills: (() => Promise<unknown>)[] = [];
  afterEach(() => Promise.all(kills.splice(0).map((kill) => kill())));
  return {
    async start(partitions?: number) {
      const child = fork(MAIN, [JSON.stringify({ url: redis.url, partitions })], { execArgv: [] });
      const exited = once(child, 'exit');
      const stop = (signal: NodeJS.Signals) => (child.kill(signal), exited);
      kills.push(() => stop('SIGKILL'));
      await once(child, 'message');
      return { pid: child.pid!, stop };
    },
    journal: async (): Promise<Note[]> =>
      (await redis.client.lrange('journal', 0, -1)).map((line) => JSON.parse(line)),
    /** Keeps every run from ending until `release`. */
    hold: () => redis.client.set('hold', ''),
    release: () => redis.client.del('hold'),
  };
}

/**
 * How many messages each account finished. Throws at a run that overlaps another or is out of
 * turn. Only a message last run by a process in `killed` may start again unfailed.
 */
export function checkOrder(journal: Note[], killed: number[] = []): number[] {
  const lastOf = new Map<string, Note>();
  for (const note of journal) {
    const last = lastOf.get(note.account);
    if (!mayFollow(last, note, killed)) {
      throw new Error(`${JSON.stringify(note)} came after ${JSON.stringify(last)}`);
    }
    lastOf.set(note.account, note);
  }
  return [...lastOf.values()].map(({ kind, n }) => (kind === 'finished' ? n + 1 : n));
}

function mayFollow(last: Note | undefined, { kind, n, pid }: Note, killed: number[]): boolean {
  if (!last) return kind === 'started' && n === 0;
  if (kind !== 'started') return last.kind === 'started' && last.n === n && last.pid === pid;
  if (n === last.n)
    return last.kind === 'failed' || (killed.includes(last.pid) && pid !== last.pid);
  return n === last.n + 1 && last.kind === 'finished';
}
