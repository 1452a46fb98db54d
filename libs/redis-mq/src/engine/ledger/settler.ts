import { errorForStorage } from '../../message/error-text.js';
import { type Bytes, sizeOf } from '../../message/message.js';
import { unstored } from '../../message/unstored.js';
import { whyWithheld } from '../../message/withheld.js';
import { ConnectionError, isReplyError } from '../../redis/errors.js';
import { pack } from '../../redis/packed-fields.js';
import type { Argument } from '../../redis/shared-connection.js';
import { Batcher } from '../../support/batcher.js';
import { setImmediate } from '../../support/real-time.js';
import { reasonOf } from '../../support/reason.js';
import type { Outcome, Settlement } from '../consumer/source.js';
import type { Carry, LedgerDelivery } from './fetcher.js';
import type { Ledger } from './ledger.js';
import * as lua from './lua.generated.js';
import type { Registration } from './registration.js';

/** An outcome other than a success. A success is queued as its bare delivery. */
interface Pending {
  readonly delivery: LedgerDelivery;
  readonly outcome: Outcome;
  readonly args: Argument[];
  readonly resolve?: (settlement: Settlement) => void;
}

/**
 * Keeps one script call short, and from taking Redis far over its maxmemory. Lua can pass just under 8,000 values to a command,
 * and a script passes two for each success.
 */
const LIMIT = { items: 2_000, bytes: 2 * 1024 * 1024 };
/** What an outcome other than a success weighs besides its message and error, so that 500 fill a batch. */
const WEIGHT = LIMIT.bytes / 500;
/** In place of a body: the script is to copy it from the queue. */
const FROM_QUEUE = '?';
/** Some 30,000 years. A due time must fit a `Date`, and an integer reply from Lua. */
const LONGEST_DELAY = 1e15;

const KEEP_HOLD = new Set<Outcome['type']>(['begin-isolation', 'end-isolation', 'progress']);

/** Stores outcomes in batches, and repeats a batch until Redis has it. */
export class Settler {
  private readonly batcher: Batcher<LedgerDelivery | Pending>;
  private waiters: { upTo: number; endsOnFailure: boolean; resolve(): void }[] = [];
  /** Outcomes are counted as they are given and stored, in one order. */
  private given = 0;
  private stored = 0;
  private lastPending = 0;
  private givenAtLastFetch = 0;
  /** Whether a try of this batch may have been stored. Its repeat then finds nothing left to do. */
  private mayBeStored = false;
  private isClosed = false;
  /** A fetch that waits to leave with the next batch. */
  private carrier: ((...successes: string[]) => Promise<unknown>) | undefined;

  constructor(
    private readonly ledger: Ledger,
    private readonly registration: Registration,
    private readonly listener: { due(dueIn: number): void; failed(error: unknown): void },
  ) {
    this.batcher = new Batcher({
      limit: () => LIMIT,
      sizeOf: (item) =>
        'outcome' in item
          ? WEIGHT + sizeOf(item.delivery.content) + sizeOf(item.args.slice(3, 5) as string[])
          : (item.origin === 'again' ? WEIGHT / 4 : 0) + (item.result?.length ?? 0),
      defer: setImmediate,
      send: (batch) => this.send(batch),
      onFailure: (error) => {
        if (error instanceof ConnectionError) this.mayBeStored ||= error.sent;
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

  /** @param mayBeCarried Whether a fetch is to take it along, and not wait for it. */
  ack(delivery: LedgerDelivery, mayBeCarried: boolean): void {
    this.add(delivery, delivery.origin === 'again' && !mayBeCarried);
  }

  /** For a fetch. If a batch is about to leave, the call leaves with it. */
  readonly carry: Carry = (call) => {
    const { batch, waiting } = this.batcher;
    if (batch || waiting.length === 0 || this.isClosed) return call();
    return new Promise((resolve) => {
      this.carrier = (...successes) => {
        this.carrier = undefined;
        const reply = call(...successes);
        resolve(reply);
        return reply;
      };
    });
  };

  settle(delivery: LedgerDelivery, outcome: Outcome): Promise<Settlement> {
    if (this.isClosed) return Promise.resolve('lost');
    if (delivery.origin === 'unheld' && outcome.type !== 'dead-letter')
      return Promise.resolve('stored');
    const args = argumentsOf(delivery, outcome);
    return new Promise((resolve) => this.add({ delivery, outcome, args, resolve }, true));
  }

  /**
   * Waits while a fetch could overtake a message whose release or retry is not yet stored. It also waits for the outcomes that
   * the last fetch left behind, so that they cannot pile up where they leave more slowly than messages arrive. Throws while
   * outcomes cannot be stored.
   */
  async catchUp(withSuccesses: boolean): Promise<void> {
    const isBehind = this.stored + this.sending < this.givenAtLastFetch;
    const upTo = withSuccesses || isBehind ? this.given : this.lastPending;
    this.givenAtLastFetch = this.given;
    if (!this.failure) await this.waitFor(upTo, true);
    if (this.failure) throw this.failure;
  }

  /** Sends what waits before this returns, unless a batch is under way. */
  sendNow(): void {
    this.batcher.loop.startNow();
  }

  /** Resolves once the outcomes given so far are stored, whatever comes after them. */
  async flush(): Promise<void> {
    await this.waitFor(this.given, false);
  }

  /** Gives up on what is not stored. Those messages come again. */
  close(): void {
    const { batch = [], waiting, loop } = this.batcher;
    this.isClosed = true;
    loop.close();
    void this.carrier?.();
    for (const item of [...batch, ...waiting.take()]) if ('outcome' in item) item.resolve?.('lost');
    this.stored = Infinity;
    this.wakeWaiters();
  }

  private add(item: LedgerDelivery | Pending, holdsUpFetches: boolean): void {
    this.given++;
    if (holdsUpFetches) this.lastPending = this.given;
    this.batcher.add(item);
  }

  /** A carrier has the worker's registration in hand, and learns from the errors of its call. */
  private send(batch: (LedgerDelivery | Pending)[]): Promise<void> {
    const { carrier, ledger, registration } = this;
    if (carrier && !batch.some((item) => 'outcome' in item))
      return this.store(batch, ([successes, , ...results]) =>
        carrier(successes as string, ...(results as string[])).then(() => [-1]),
      );
    void carrier?.();
    return registration.act(() =>
      this.store(batch, (args) => ledger.run(lua.settle, args, registration.name)),
    );
  }

  private async store(
    batch: (LedgerDelivery | Pending)[],
    call: (args: Argument[]) => Promise<[dueIn: number, ...codes: number[]]>,
  ): Promise<void> {
    const { deliveries } = this.registration;
    const tokens: Record<LedgerDelivery['origin'], string[]> = { new: [], again: [], unheld: [] };
    const ours: Pending[] = [];
    let bytes = 0;
    const withResults: LedgerDelivery[] = [];
    for (const item of batch) {
      if (!('outcome' in item)) {
        bytes += sizeOf(item.content);
        if (item.result !== undefined) withResults.push(item);
        if (item.origin === 'unheld' || deliveries.has(item)) tokens[item.origin].push(item.token);
      } else if (item.delivery.origin === 'unheld' || deliveries.has(item.delivery))
        ours.push(item);
    }
    // One argument for the successes, since ioredis spends more on each than Lua does on decoding them all.
    const args = [
      JSON.stringify([
        tokens.new,
        tokens.again,
        tokens.unheld.length,
        bytes,
        withResults.map(({ token }) => token),
      ]),
      ours.length,
      ...ours.flatMap((item) => item.args),
      ...withResults.map(({ result }) => result!),
    ];
    const { limits } = this.ledger.queue.connection;
    // A character has three bytes at most.
    const large = args.filter(
      (each): each is Bytes => typeof each !== 'number' && 3 * each.length > limits.request,
    );
    if (large.length > 0 && (await this.shrink(batch, large))) return this.store(batch, call);
    const [dueIn, ...codes] = await call(args);

    const unknown = this.mayBeStored ? 'stored' : 'lost';
    ours.forEach(({ delivery, resolve }, at) => {
      const settlement = ([unknown, 'stored', 'superseded', 'cancelled'] as const)[codes[at]!]!;
      if (settlement === 'cancelled') deliveries.delete(delivery);
      resolve?.(settlement);
    });
    for (const item of batch) {
      if ('outcome' in item) item.resolve?.(unknown);
      if (!('outcome' in item)) deliveries.delete(item);
      else if (!KEEP_HOLD.has(item.outcome.type)) deliveries.delete(item.delivery);
    }
    this.mayBeStored = false;
    this.stored += batch.length;
    this.listener.due(dueIn);
    this.wakeWaiters();
  }

  /** Takes out of a batch an argument that Redis would close the connection on. Gives whether there was one. */
  private async shrink(batch: (LedgerDelivery | Pending)[], large: Bytes[]): Promise<boolean> {
    const { limits } = this.ledger.queue.connection;
    for (const argument of large) {
      const refusal = await limits.refusalOf(sizeOf(argument));
      if (!refusal) continue;
      const pending = batch.find(
        (item): item is Pending => 'outcome' in item && item.args[5] === argument,
      );
      if (pending) return Boolean((pending.args[5] = FROM_QUEUE));
      const delivery = batch.find(
        (item): item is LedgerDelivery => 'token' in item && item.result === argument,
      );
      if (!delivery) continue;
      delivery.result = unstored(refusal);
      this.listener.failed(new Error(`A result cannot be stored: ${refusal}`));
      return true;
    }
    return false;
  }

  private waitFor(upTo: number, endsOnFailure: boolean): Promise<void> | undefined {
    return this.stored < upTo
      ? new Promise((resolve) => this.waiters.push({ upTo, endsOnFailure, resolve }))
      : undefined;
  }

  private wakeWaiters(): void {
    this.waiters = this.waiters.filter(
      (waiter) =>
        (this.stored < waiter.upTo && !(waiter.endsOnFailure && this.failure)) || waiter.resolve(),
    );
  }
}

/** A stack repeats its error's message. Without that, it is the same for all that fail in one place. */
function splitStack(stack: string, message: string): string {
  const at = stack.indexOf(message);
  return JSON.stringify(at < 0 ? [stack] : [stack.slice(0, at), stack.slice(at + message.length)]);
}

/** An outcome as the seven arguments that lua/settle.lua reads. */
function argumentsOf({ token, origin, content }: LedgerDelivery, outcome: Outcome): Argument[] {
  if (outcome.type === 'progress') return [outcome.type, token, 0, outcome.value, '', '', ''];
  if (outcome.type !== 'dead-letter') {
    // A delay that Lua refused would fail its batch on every try, and hold up all later outcomes.
    const asked: unknown = 'delay' in outcome && outcome.delay;
    const delay =
      typeof asked === 'number' && asked > 0 ? Math.ceil(Math.min(asked, LONGEST_DELAY)) : 0;
    return [
      outcome.type,
      token,
      delay,
      'error' in outcome ? reasonOf(outcome.error) : '',
      '',
      '',
      '',
    ];
  }
  const { message, stack, cause } = errorForStorage(outcome.error);
  // The ledger has any single value. Fields are still in their queue, which may be trimmed at any time.
  const body = !Array.isArray(content) ? '' : whyWithheld(content) ? FROM_QUEUE : pack(content);
  return [
    origin === 'unheld' ? 'dead-letter-unheld' : outcome.type,
    token,
    outcome.attempts,
    message,
    splitStack(stack, message),
    body,
    cause,
  ];
}
