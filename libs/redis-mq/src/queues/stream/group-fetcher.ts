import type { HandlerSettings } from '../../engine/consumer/subscription.js';
import {
  type Fetcher,
  fetchFromLedger,
  type FetchResult,
  firstDelivery,
  type LedgerDelivery,
} from '../../engine/ledger/fetcher.js';
import type { Ledger } from '../../engine/ledger/ledger.js';
import type { Content } from '../../message/message.js';
import { waitForEntry } from '../../redis/waiter.js';
import { monotonicTime } from '../../support/real-time.js';
import type { History } from './history.js';
import { Lanes } from './lanes.js';
import * as lua from './lua.generated.js';
import type { GroupHandlerOptions } from './stream-options.js';
import { type Entry, idBefore } from './terms.js';

/**
 * In a backlog, entries come by plain XREADGROUP, which spares Redis copying them through Lua.
 * The script, which knows of pauses and retries, still gets a turn this often.
 */
const DIRECT_READ_SPAN = 100;

/** Reads a stream as a member of a consumer group. */
export class GroupFetcher implements Fetcher {
  readonly isAtMostOnce: boolean | undefined;
  private readonly lanes: Lanes | undefined;
  private readonly createdAt = monotonicTime();
  private directUntil = 0;
  private startId: Buffer | undefined;

  /** @param claimPartitions Fails if the stream is partitioned otherwise than this handler expects. */
  constructor(
    readonly ledger: Ledger,
    private readonly settings: HandlerSettings & Partial<GroupHandlerOptions>,
    private readonly history: History,
    private readonly claimPartitions: () => Promise<void>,
    laneOf: ((content: Content) => string) | undefined,
  ) {
    this.isAtMostOnce = settings.atMostOnce;
    this.lanes = laneOf && new Lanes(ledger, laneOf);
  }

  async prepare(): Promise<void> {
    const { queue, group } = this.ledger;
    await this.claimPartitions();
    const from = idBefore(this.settings.from ?? 'beginning');
    const ago = Math.floor(monotonicTime() - this.createdAt);
    const args = [group, 'CREATE', from, ago, ...(this.startId ? [this.startId] : [])];
    [, this.startId] = await queue.run<[number, Buffer]>(lua.placeGroup, args);
  }

  async fetch(worker: string, count: number, mustAskLedger: boolean): Promise<FetchResult> {
    const { ledger, lanes, settings } = this;
    if (!mustAskLedger && monotonicTime() < this.directUntil)
      return this.readDirectly(worker, count);

    const mode = lanes?.preview(count) ?? (settings.atMostOnce ? 'noack' : 'ack');
    const [result, fresh] = await fetchFromLedger<[Entry[], Buffer]>(ledger, worker, [count, mode]);
    this.directUntil = 0;
    if (!fresh) return result;
    const [entries, cursor] = fresh;
    if (lanes) {
      if (entries.length > 0) await lanes.enter(cursor, entries);
      else result.wait = waitForEntry(ledger.queue.key, cursor);
      return result;
    }
    result.deliveries = result.deliveries.concat(this.deliveriesOf(entries));
    if (result.deliveries.length < count) result.wait = waitForEntry(ledger.queue.key, cursor);
    else if (count > 1 && !settings.atMostOnce)
      this.directUntil = monotonicTime() + DIRECT_READ_SPAN;
    return result;
  }

  async tidy(mayAdopt: boolean): Promise<number> {
    const { ledger, settings } = this;
    const lease = Math.ceil(settings.lease);
    const adopted = mayAdopt ? await ledger.run<number>(lua.adoptIdle, [lease]) : 0;
    await this.history.trim(ledger.queue, settings.retention);
    return adopted;
  }

  private async readDirectly(worker: string, count: number): Promise<FetchResult> {
    const { queue, group } = this.ledger;
    const args = ['GROUP', group, worker, 'COUNT', count, 'STREAMS', queue.key, '>'];
    const entries =
      (await queue.connection.call<[[Buffer, Entry[]]] | null>('xreadgroup', args))?.[0][1] ?? [];
    if (entries.length < count) this.directUntil = 0;
    return { deliveries: this.deliveriesOf(entries), paused: false, dueIn: -1, trimmed: 0 };
  }

  private deliveriesOf(entries: Entry[]): LedgerDelivery[] {
    const origin = this.settings.atMostOnce ? 'unheld' : 'new';
    return entries.map(([id, fields]) =>
      firstDelivery(this.ledger, id.toString('latin1'), fields, origin),
    );
  }
}
