import { isReplyError, mayHaveRun } from '../../redis/errors.js';
import type { Argument } from '../../redis/shared-connection.js';
import { Batcher } from '../../support/batcher.js';
import { endOfTick, setImmediate } from '../../support/real-time.js';
import type { Outcome, Settlement } from '../consumer/source.js';
import type { FetchRequest, LedgerDelivery, Settled } from './fetcher.js';
import type { Ledger } from './ledger.js';
import * as lua from './lua.generated.js';
import {
  BATCH_LIMIT,
  type BatchItem,
  encodeBatch,
  encodeOutcome,
  isLarge,
  type OtherOutcome,
  shrink,
  weightOf,
} from './outcome-batch.js';
import type { Registration } from './registration.js';

type Call = (outcomes: Argument[]) => Promise<Settled>;

/** A fetch leaves ahead of more successes than this, so that Redis stores those while the next handlers run. */
const MOST_CARRIED = 4;

const KEEP_HOLD = new Set<Outcome['type']>(['begin-isolation', 'end-isolation', 'progress']);

/** Stores outcomes in batches, with the next fetch or by themselves, and repeats a batch until Redis has it. */
export class Settler {
  private readonly batcher: Batcher<BatchItem>;
  private waiters: { upTo: number; endsOnFailure: boolean; resolve(): void }[] = [];
  /** Outcomes are counted as they are given and stored, in one order. */
  private given = 0;
  private stored = 0;
  /** The outcomes up to this count change what a fetch finds, so none may overtake them. */
  private neededForFetch = 0;
  private givenAtLastFetch = 0;
  /** Whether a try of this batch may have been stored. Its repeat then finds nothing left to do. */
  private mayBeStored = false;
  private isClosed = false;
  /** The fetch that the batch which is leaving now goes with. */
  private fetch: Call | undefined;

  constructor(
    private readonly ledger: Ledger,
    private readonly registration: Registration,
    private readonly listener: { due(dueIn: number): void; failed(error: unknown): void },
  ) {
    this.batcher = new Batcher({
      limit: () => BATCH_LIMIT,
      sizeOf: weightOf,
      defer: setImmediate,
      send: (batch) => this.send(batch),
      onFailure: (error) => {
        this.mayBeStored ||= mayHaveRun(error);
        if (isReplyError(error, 'UNREGISTERED')) this.mayBeStored = false;
        listener.failed(error);
        this.wakeWaiters();
      },
    });
  }

  /** Why outcomes cannot be stored just now. */
  get failure(): unknown {
    return this.batcher.loop.failure;
  }

  /** Outcomes that are on their way, and so reach Redis before any later command. */
  get sending(): number {
    return this.batcher.batch?.length ?? 0;
  }

  /** Whether an outcome that the next fetch must not overtake is yet to be stored. */
  get blocksFetch(): boolean {
    return this.stored < this.neededForFetch;
  }

  ack(delivery: LedgerDelivery, mustPrecedeFetch: boolean): void {
    this.add(delivery, mustPrecedeFetch);
  }

  settle(delivery: LedgerDelivery, outcome: Outcome): Promise<Settlement> {
    if (this.isClosed) return Promise.resolve('lost');
    const { type } = outcome;
    if (delivery.origin === 'unheld' && type !== 'dead-letter') return Promise.resolve('stored');
    const args = encodeOutcome(delivery, outcome);
    return new Promise((resolve) => this.add({ delivery, type, args, resolve }, true));
  }

  /**
   * Call before a fetch. It waits for the outcomes that the fetch may not overtake and cannot carry. Those include any that
   * the last fetch left behind, so that they cannot pile up. Throws while outcomes cannot be stored.
   * @param needsAllStored Whether the fetch may not overtake a success either.
   */
  async makeWay(needsAllStored: boolean): Promise<void> {
    const isBehind = this.stored + this.sending < this.givenAtLastFetch;
    if (needsAllStored || isBehind) this.neededForFetch = this.given;
    this.givenAtLastFetch = this.given;
    const upTo = this.neededForFetch;
    // Handlers that end in this tick then share the call.
    if (this.blocksFetch) await endOfTick();
    if (this.stored < upTo && !this.failure && !this.canCarry) await this.waitFor(upTo, true);
    if (this.failure) throw this.failure;
  }

  readonly carry: FetchRequest['carry'] = (call) => {
    const { waiting } = this.batcher;
    if ((waiting.length > MOST_CARRIED && !this.blocksFetch) || !this.canCarry) return call([]);
    let reply!: ReturnType<typeof call>;
    // `sendNow` reaches `send` before it returns, and `send` makes the call.
    this.fetch = (outcomes) => (reply = call(outcomes));
    this.sendNow();
    return reply;
  };

  /** Sends what waits before this returns, unless a batch is under way. */
  sendNow(): void {
    this.batcher.loop.startNow();
  }

  /** Resolves once the outcomes given so far are stored, whatever comes after them. */
  async flush(): Promise<void> {
    if (this.stored < this.given) await this.waitFor(this.given, false);
  }

  /** Gives up on what is not stored. Those messages come again. */
  close(): void {
    const { batch = [], waiting, loop } = this.batcher;
    this.isClosed = true;
    loop.close();
    for (const item of [...batch, ...waiting.take()]) if ('args' in item) item.resolve('lost');
    this.stored = Infinity;
    this.wakeWaiters();
  }

  private get canCarry(): boolean {
    return this.batcher.nextBatch?.some(isLarge) === false;
  }

  private add(item: BatchItem, mustPrecedeFetch: boolean): void {
    this.given++;
    if (mustPrecedeFetch) this.neededForFetch = this.given;
    this.batcher.add(item);
  }

  private async send(batch: BatchItem[]): Promise<void> {
    const { fetch, ledger, registration, listener } = this;
    this.fetch = undefined;
    // A fetch already holds the registration's lock, and tells its source what is due.
    if (fetch) {
      await this.store(batch, fetch);
      return;
    }
    for (const item of batch.filter(isLarge)) {
      const refusal = await shrink(item, ledger.queue.connection.limits);
      if (refusal) listener.failed(new Error(`A result cannot be stored: ${refusal}`));
    }
    const settle: Call = (outcomes) =>
      ledger.run(lua.fetch, [0, '', ...outcomes], registration.name);
    await registration.act(() => this.store(batch, settle, (dueIn) => listener.due(dueIn)));
  }

  private async store(
    batch: BatchItem[],
    call: Call,
    onDue?: (dueIn: number) => void,
  ): Promise<void> {
    const { deliveries } = this.registration;
    const isOurs = (each: LedgerDelivery): boolean =>
      each.origin === 'unheld' || deliveries.has(each);
    const successes: LedgerDelivery[] = [];
    const others: OtherOutcome[] = [];
    for (const item of batch) {
      if (!('args' in item)) {
        if (isOurs(item)) successes.push(item);
      } else if (isOurs(item.delivery)) others.push(item);
      else item.resolve(this.mayBeStored ? 'stored' : 'lost');
    }
    const [codes, dueIn] = await call(encodeBatch(successes, others));

    const settlements: Settlement[] = [
      this.mayBeStored ? 'stored' : 'lost',
      'stored',
      'superseded',
      'cancelled',
    ];
    for (const success of successes) deliveries.delete(success);
    others.forEach(({ delivery, type, resolve }, at) => {
      const settlement = settlements[codes![at]!]!;
      if (settlement === 'cancelled' || !KEEP_HOLD.has(type)) deliveries.delete(delivery);
      resolve(settlement);
    });
    this.mayBeStored = false;
    this.stored += batch.length;
    onDue?.(dueIn);
    this.wakeWaiters();
  }

  private waitFor(upTo: number, endsOnFailure: boolean): Promise<void> {
    return new Promise((resolve) => this.waiters.push({ upTo, endsOnFailure, resolve }));
  }

  private wakeWaiters(): void {
    this.waiters = this.waiters.filter((waiter) => {
      const isOver = this.stored >= waiter.upTo || (waiter.endsOnFailure && this.failure);
      if (isOver) waiter.resolve();
      return !isOver;
    });
  }
}
