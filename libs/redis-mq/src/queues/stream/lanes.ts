import type { Ledger } from '../../engine/ledger/ledger.js';
import { type Content, sizeOf } from '../../message/message.js';
import * as lua from './lua.generated.js';
import type { Entry } from './terms.js';

const PREVIEW = { entries: 500, bytes: 4 * 1024 * 1024 };

/**
 * Sorts new entries into one lane per ordering key, in Redis. Only the head of a lane can be fetched,
 * by any worker, so order needs no owner, no lock, and no memory in the process.
 */
export class Lanes {
  private entrySize: number | undefined;

  constructor(
    private readonly ledger: Ledger,
    private readonly laneOf: (content: Content) => string,
  ) {}

  /** How many unread entries to look at. More than are wanted, as many may share a key. */
  preview(wanted: number): number {
    const affordable = this.entrySize ? Math.ceil(PREVIEW.bytes / this.entrySize) : wanted;
    return Math.min(affordable, PREVIEW.entries);
  }

  async enter(cursor: Buffer, entries: Entry[]): Promise<void> {
    this.entrySize = entries.reduce((sum, [, fields]) => sum + sizeOf(fields), 1) / entries.length;
    const pairs = entries.flatMap(([id, fields]) => [id.toString('latin1'), this.laneOf(fields)]);
    await this.ledger.run(lua.enterLanes, [cursor.toString('latin1'), ...pairs]);
  }
}
