import type { Ledger } from '../../engine/ledger/ledger.js';
import { compareIds } from '../../redis/entry-ids.js';
import { monotonicTime } from '../../support/real-time.js';
import type { SharedConnection } from '../../redis/shared-connection.js';
import { pagesOf } from './entries.js';

/** A count made while the stream is trimmed can be a little off, so a cached one expires. */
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

type Pages = AsyncGenerator<{ count: number; isLast: boolean }, void>;
type Memory = Map<string, Snapshot & { unread: number; expiresAt: number }>;
const memories = new WeakMap<SharedConnection, Memory>();

/**
 * Counts a group's unread entries, since Redis's `lag` cannot be trusted. Monitors ask again and
 * again, so it builds on the last answer while nothing that was unread then can have been removed.
 */
export async function countUnread(ledger: Ledger, facts: unknown): Promise<number> {
  const now = facts as Snapshot;
  const memory: Memory = memories.get(ledger.queue.connection) ?? new Map();
  memories.set(ledger.queue.connection, memory);
  for (const [key, { expiresAt }] of memory) if (expiresAt < monotonicTime()) memory.delete(key);

  const known = memory.get(ledger.prefix);
  const count = (start: string, end: string): Pages => pagesOf(ledger.queue, [start, end], 'count');
  if (known && canBuildOn(known, now)) {
    const read = await countFirstToEnd([count(`(${known.cursor}`, now.cursor)]);
    const unread = Math.max(known.unread + now.added - known.added - read.count, 0);
    memory.set(ledger.prefix, { ...now, unread, expiresAt: known.expiresAt });
    return unread;
  }
  // Either side of the cursor gives the answer, so it counts both and stops with the shorter.
  const found = await countFirstToEnd([count(`(${now.cursor}`, now.last), count('-', now.cursor)]);
  const unread = Math.max(found.index === 0 ? found.count : now.length - found.count, 0);
  if (found.wasQuick) memory.delete(ledger.prefix);
  else memory.set(ledger.prefix, { ...now, unread, expiresAt: monotonicTime() + MEMORY_SPAN });
  return unread;
}

function canBuildOn(then: Snapshot, now: Snapshot): boolean {
  const hasMovedOn = (id: 'cursor' | 'first' | 'last'): boolean =>
    compareIds(then[id], now[id]) <= 0;
  const isLater =
    now.added >= then.added && hasMovedOn('cursor') && hasMovedOn('first') && hasMovedOn('last');
  const isIntact =
    (now.foreignRemovals === then.foreignRemovals && now.lastDeleted === then.lastDeleted) ||
    compareIds(now.lastDeleted, then.cursor) <= 0;
  return isLater && isIntact && compareIds(now.first, then.cursor) <= 0;
}

/** Gives which range ended first, its count, and whether one page was enough. */
async function countFirstToEnd(
  ranges: Pages[],
): Promise<{ index: number; count: number; wasQuick: boolean }> {
  const counts = ranges.map(() => 0);
  for (let wasQuick = true; ; wasQuick = false) {
    for (const [index, pages] of ranges.entries()) {
      const { count, isLast } = (await pages.next()).value!;
      counts[index]! += count;
      if (isLast) return { index, count: counts[index]!, wasQuick };
    }
  }
}
