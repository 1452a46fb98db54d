import type { Ledger } from '../../engine/ledger/ledger.js';
import type { Content } from '../../message/message.js';
import type { Argument } from '../../redis/shared-connection.js';
import { type Entry, type PackedEntries, unpackEntries } from './entries.js';
import * as lua from './lua.generated.js';

type AdoptionPage = [ids: PackedEntries[0], fields: PackedEntries[1], goOnAfter?: Buffer];

/** What the messages that wait in lanes may take of Redis, and about what each does besides its key. */
const BUDGET = 16 * 1024 * 1024;
const ENTRY_WEIGHT = 180;

/**
 * Sorts new entries into one lane per ordering key, in Redis. Only the head of a lane can be fetched,
 * by any worker, so order needs no owner, no lock, and no memory in the process.
 */
export class Lanes {
  /** Why this worker may not read yet. Unset once every other worker is ordered. */
  blockedBy: string | undefined = 'It has not looked at the other workers yet.';
  private keySize = 0;

  constructor(
    private readonly ledger: Ledger,
    private readonly laneOf: (content: Content) => string,
  ) {}

  /** How many messages may wait behind the heads. */
  get capacity(): number {
    return Math.ceil(BUDGET / (ENTRY_WEIGHT + this.keySize));
  }

  /** Gives those that `worker` now holds, `wanted` at most, or nothing if the first has to wait for its lane. */
  async enter(
    worker: string,
    wanted: number,
    after: string,
    entries: Entry[],
  ): Promise<Entry[] | undefined> {
    const args = [after, wanted, ...this.pairsOf(entries)];
    const reply = await this.ledger.run<Buffer | null>(lua.enterLanes, args, worker);
    if (!reply) return undefined;
    const taken = new Set(reply.toString().split(' '));
    return entries.filter(([id]) => taken.has(id));
  }

  /** Sets `blockedBy`. When that clears, it puts what the other workers have left into lanes. */
  async checkWorkers(): Promise<void> {
    const others = await this.ledger.run<Buffer[]>(lua.unorderedWorkers);
    if (others.length > 0) {
      this.blockedBy = `Workers that are not "ordered" read this group, so it waits until they have left: ${others.join(', ')}.`;
    } else if (this.blockedBy) {
      await this.adoptUnordered();
      this.blockedBy = undefined;
    }
  }

  private async adoptUnordered(): Promise<void> {
    const step = (...args: Argument[]): Promise<AdoptionPage> =>
      this.ledger.run(lua.adoptUnordered, args);
    let page = await step('0-0');
    while (page[2]) page = await step(page[2], ...this.pairsOf(unpackEntries(page)));
  }

  private pairsOf(entries: Entry[]): string[] {
    const lanes = entries.map(([, fields]) => this.laneOf(fields));
    this.keySize = Buffer.byteLength(lanes.join('')) / Math.max(lanes.length, 1);
    return entries.flatMap(([id], at) => [id, lanes[at]!]);
  }
}
