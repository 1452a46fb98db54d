import type { Ledger } from '../../engine/ledger/ledger.js';
import { monotonicTime } from '../../support/real-time.js';
import { compareIds } from './terms.js';
import type { SharedConnection } from '../../redis/shared-connection.js';
import { countPage } from './lua.generated.js';

const PAGE = 1_000;
/** A count made while the stream is trimmed can be a little off, so none is built on for ever. */
const MEMORY_SPAN = 60_000;

/** A group and its stream at one moment, from lua/inspector.lua. */
interface Snapshot {
  cursor: string;
  first: string;
  last: string;
  lastDeleted: string;
  added: number;
  length: number;
  /** Entries removed by anything but our own retention. */
  foreignRemovals: number;
}

type Memory = Map<string, Snapshot & { unread: number; expiresAt: number }>;
const memories = new WeakMap<SharedConnection, Memory>();

/**
 * Counts a group's unread entries, since Redis's `lag` cannot be trusted. Monitors ask again and
 * again, so it builds on the last answer while nothing that was unread then can have been removed.
 */
export async function countUnread(ledger: Ledger, facts: string): Promise<number> {
  const now = JSON.parse(facts) as Snapshot;
  const memory: Memory = memories.get(ledger.queue.connection) ?? new Map();
  memories.set(ledger.queue.connection, memory);
  for (const [key, { expiresAt }] of memory) if (expiresAt < monotonicTime()) memory.delete(key);

  const known = memory.get(ledger.prefix);
  const then = known && known.unread > PAGE && canBuildOn(known, now) ? known : undefined;
  const unread = then
    ? then.unread +
      now.added -
      then.added -
      (await countFirstToEnd([pages(ledger, `(${then.cursor}`, now.cursor)]))[1]
    : await countAfresh(ledger, now);
  memory.set(ledger.prefix, {
    ...now,
    unread,
    expiresAt: then?.expiresAt ?? monotonicTime() + MEMORY_SPAN,
  });
  return Math.max(unread, 0);
}

function canBuildOn(then: Snapshot, now: Snapshot): boolean {
  const hasMovedOn = (id: 'cursor' | 'first' | 'last'): boolean =>
    compareIds(then[id], now[id]) <= 0;
  const isLater =
    now.added >= then.added && hasMovedOn('cursor') && hasMovedOn('first') && hasMovedOn('last');
  const isIntact =
    now.foreignRemovals === then.foreignRemovals || compareIds(now.lastDeleted, then.cursor) <= 0;
  return isLater && isIntact && compareIds(now.first, then.cursor) <= 0;
}

/** Either side of the cursor gives the answer, so it counts both and stops with the shorter. */
async function countAfresh(ledger: Ledger, { cursor, last, length }: Snapshot): Promise<number> {
  const [side, count] = await countFirstToEnd([
    pages(ledger, `(${cursor}`, last),
    pages(ledger, '-', cursor),
  ]);
  return side === 0 ? count : length - count;
}

/** Gives which range ended first, and its count. */
async function countFirstToEnd(ranges: (() => Promise<number>)[]): Promise<[number, number]> {
  for (let counted = 0; ; counted += PAGE) {
    for (const [index, nextPage] of ranges.entries()) {
      const count = await nextPage();
      if (count < PAGE) return [index, counted + count];
    }
  }
}

function pages({ queue }: Ledger, from: string, to: string): () => Promise<number> {
  let start: Buffer | string = from;
  return async () => {
    const page = await queue.run<[number, Buffer]>(countPage, [start, to, PAGE]);
    start = page[1];
    return page[0];
  };
}
