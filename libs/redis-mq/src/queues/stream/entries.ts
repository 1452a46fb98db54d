import { JSON_FIELD } from '../../message/wire.js';
import type { QueueKey } from '../../redis/queue-key.js';
import * as lua from './lua.generated.js';

/** An entry as Redis holds it. */
export type Entry = [id: string, fields: Buffer[]];

/** Entries as lua/stream.lua gives them: the usual one, a JSON payload, is its value alone. */
export type PackedEntries = [ids: Buffer[], fields: (Buffer | Buffer[])[], ...rest: unknown[]];

export function unpackEntries([ids, fields]: PackedEntries): Entry[] {
  return fields.map((each, at) => [
    ids[at]!.toString('latin1'),
    Array.isArray(each) ? each : [JSON_FIELD, each],
  ]);
}

/** Keeps one script call to a few milliseconds. */
const PAGE = 1_000;

/** Walks up to `limit` entries from `start` to `end`, one script call at a time. Counting reads none out. */
export async function* pagesOf(
  stream: QueueKey,
  [start, end]: [string, string],
  mode: 'count' | 'forward' | 'reverse',
  limit: number = Infinity,
): AsyncGenerator<{ count: number; entries: Entry[]; isLast: boolean }> {
  for (let isLast = false; !isLast;) {
    const args = [start, end, Math.min(limit, PAGE), mode];
    const [count, last, hasMore, packed] = await stream.run<
      [number, Buffer, number, PackedEntries | null]
    >(lua.range, args);
    start = `(${last.toString()}`;
    limit -= count;
    isLast = !hasMore || limit === 0;
    yield { count, entries: packed ? unpackEntries(packed) : [], isLast };
  }
}
