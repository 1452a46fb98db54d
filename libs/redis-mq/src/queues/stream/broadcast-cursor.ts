import { compareIds } from '../../redis/entry-ids.js';
import { monotonicTime } from '../../support/real-time.js';
import { type Entry, type PackedEntries, unpackEntries } from './entries.js';
import { idBefore, type StreamPosition } from './terms.js';
import type { QueueKey } from '../../redis/queue-key.js';
import * as lua from './lua.generated.js';

type Facts = [first: Buffer, last: Buffer, added: number, removed: number, isGone?: number | null];
type Reply = [
  ids: PackedEntries[0],
  fields: PackedEntries[1],
  after: Buffer,
  hasMore: number | null,
  facts?: Facts,
];

/** A reader's place in a stream. It goes on from the last id seen, and never from `$` again. */
export class BroadcastCursor {
  id: string;
  private readonly createdAt = monotonicTime();
  /** Whether `id` came from the stream. One that the user gave may lie ahead of it. */
  private isAnchored = false;
  /** How many entries the stream has ever had up to `id`, once that is known. */
  private passed: number | undefined;
  private firstId = '0-0';

  constructor(
    private readonly stream: QueueKey,
    private readonly reader: [name: string, needsNoHistory: number],
    from: StreamPosition,
    private onHistoryGone: (() => void) | undefined,
  ) {
    this.id = idBefore(from);
  }

  /** Gives the next entries, and how many before them were trimmed unread. 0 only fixes the place. */
  async read(count: number): Promise<{ entries: Entry[]; missed: number; hasMore: boolean }> {
    const ago = Math.floor(monotonicTime() - this.createdAt);
    const args = [this.id, ago, count, Number(this.passed === undefined), ...this.reader];
    const reply = await this.stream.run<Reply>(lua.readAfter, args);
    const [, , after, mayHaveMore, facts] = reply;
    const entries = unpackEntries(reply);
    const hasMore = mayHaveMore === 1;
    if (!facts) {
      this.advance(entries);
      return { entries, missed: 0, hasMore };
    }
    const [first, last] = [facts[0].toString(), facts[1].toString()];
    const [, , added, removed, isGone] = facts;
    if (isGone) this.onHistoryGone?.();
    this.onHistoryGone = undefined;
    this.isAnchored ||= this.id === '$' || entries.length > 0;
    this.id = after.toString();

    if (this.isAnchored && compareIds(last, this.id) < 0) {
      // The stream was begun again, or a failover cut off its end.
      const isNew = compareIds(first, this.firstId) < 0;
      this.id = isNew ? '0-0' : last;
      this.passed = undefined;
      this.firstId = first;
      return this.read(count);
    }
    const isAtStart = first === '0-0' || compareIds(this.id, first) < 0;
    let missed = isAtStart ? Math.max(removed - (this.passed ?? removed), 0) : 0;
    if (isAtStart) this.passed = removed;
    this.advance(entries);
    this.firstId = first === '0-0' ? this.firstId : first;
    if (this.id === last) {
      // Entries can also go from the middle of a stream.
      missed += Math.max(added - (this.passed ?? added), 0);
      this.passed = added;
    }
    if (!this.isAnchored) this.passed = undefined;
    return { entries, missed, hasMore };
  }

  private advance(entries: Entry[]): void {
    if (this.passed !== undefined) this.passed += entries.length;
    this.id = entries.at(-1)?.[0] ?? this.id;
  }
}
