import type { HandlerSettings } from '../consumer/subscription.js';
import type { Ledger } from '../durable/ledger.js';
import { firstLoan, type Haul, type Loan, type Reader, takeFromLedger } from '../durable/reader.js';
import type { Content } from '../message/message.js';
import { monotonicTime } from '../message/real-time.js';
import { idBefore } from '../message/stream-terms.js';
import type { Mover } from '../producer/mover.js';
import { waitForEntry } from '../redis/waiter.js';
import { Lanes } from './lanes.js';
import type { StreamStore } from './stream-store.js';
import { type Entry, type ReadReply, streamScripts } from './stream-structure.js';

/**
 * In a backlog, entries come by plain XREADGROUP, which spares Redis copying them through Lua.
 * The script, which knows of pauses and retries, still gets a turn this often.
 */
const DIRECT_READ_SPAN = 100;

/** Reads a stream as a member of a consumer group. */
export class GroupReader implements Reader {
  private readonly lanes: Lanes | undefined;
  private readonly createdAt = monotonicTime();
  private directUntil = 0;
  private startId: Buffer | undefined;

  /** @param claimLayout Fails if the stream is partitioned otherwise than this handler expects. */
  constructor(
    readonly ledger: Ledger,
    private readonly settings: HandlerSettings,
    private readonly store: StreamStore,
    private readonly mover: Mover,
    private readonly claimLayout: () => Promise<void>,
    laneOf: (content: Content) => string,
  ) {
    this.lanes = settings.ordered ? new Lanes(ledger, laneOf) : undefined;
  }

  async prepare(): Promise<void> {
    const { link, key, group } = this.ledger;
    await this.claimLayout();
    const from = idBefore(this.settings.from ?? 'beginning');
    const ago = Math.floor(monotonicTime() - this.createdAt);
    const args = [group, 'CREATE', from, ago, ...(this.startId ? [this.startId] : [])];
    [, this.startId] = await link.run<[number, Buffer]>(streamScripts.placeGroup, [key], args);
  }

  async take(worker: string, count: number, mustAskLedger: boolean): Promise<Haul> {
    const { ledger, lanes, settings } = this;
    if (!mustAskLedger && monotonicTime() < this.directUntil)
      return this.readDirectly(worker, count);

    const mode = lanes?.preview(count) ?? (settings.atMostOnce ? 'noack' : 'ack');
    const [haul, fresh] = await takeFromLedger<[Entry[], Buffer]>(ledger, worker, [count, mode]);
    this.directUntil = 0;
    if (!fresh) return haul;
    const [entries, cursor] = fresh;
    if (lanes) {
      if (entries.length > 0) await lanes.enter(worker, cursor, entries);
      else haul.wait = waitForEntry(ledger.key, cursor);
      return haul;
    }
    haul.loans = haul.loans.concat(this.loansOf(entries));
    if (haul.loans.length < count) haul.wait = waitForEntry(ledger.key, cursor);
    else if (count > 1 && !settings.atMostOnce)
      this.directUntil = monotonicTime() + DIRECT_READ_SPAN;
    return haul;
  }

  async tidy(mayAdopt: boolean): Promise<number> {
    const { ledger, store, settings } = this;
    const lease = Math.ceil(settings.lease);
    const adopted = mayAdopt ? await ledger.run<number>(streamScripts.adoptStrays, '', [lease]) : 0;
    await store.trim(ledger.link, ledger.key, settings.retention);
    return adopted;
  }

  expectScheduled(dueIn: number): void {
    this.mover.expect(this.store, this.ledger.key, dueIn);
  }

  private async readDirectly(worker: string, count: number): Promise<Haul> {
    const { link, key, group } = this.ledger;
    const args = ['GROUP', group, worker, 'COUNT', count, 'STREAMS', key, '>'];
    const entries = (await link.call<ReadReply>('xreadgroup', args))?.[0][1] ?? [];
    if (entries.length < count) this.directUntil = 0;
    return { loans: this.loansOf(entries), paused: false, dueIn: -1, trimmed: 0 };
  }

  private loansOf(entries: Entry[]): Loan[] {
    const origin = this.settings.atMostOnce ? 'unheld' : 'new';
    return entries.map(([id, fields]) =>
      firstLoan(this.ledger, id.toString('latin1'), fields, origin),
    );
  }
}
