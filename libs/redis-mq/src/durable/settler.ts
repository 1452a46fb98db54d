import type { Outcome, Settlement } from '../consumer/source.js';
import { Alarm } from '../message/clock.js';
import { toError } from '../message/errors.js';
import { Fifo } from '../message/fifo.js';
import { sizeOf } from '../message/message.js';
import { setImmediate } from '../message/real-time.js';
import { isRefusal, LinkFailure, retryDelay } from '../redis/faults.js';
import type { Argument } from '../redis/link.js';
import type { Ledger } from './ledger.js';
import type { Membership } from './membership.js';
import { argumentsOf } from './outcome-arguments.js';
import type { Loan } from './reader.js';

interface Verdict {
  readonly loan: Loan;
  readonly outcome: Outcome;
  readonly resolve?: (settlement: Settlement) => void;
}

/** Keeps one script call short, and within what Lua can unpack. */
const BATCH = { successes: 4_000, verdicts: 500, bytes: 8 * 1024 * 1024 };
const ACK: Outcome = { type: 'ack' };

/** Stores outcomes in batches, one in flight, and repeats a batch until Redis has it. */
export class Settler {
  private readonly successes = new Fifo<Loan>();
  private readonly verdicts = new Fifo<Verdict>();
  private readonly retryAlarm = new Alarm(() => void this.send());
  private batch: { successes: Loan[]; verdicts: Verdict[] } | undefined;
  private flushes: { isDone(): boolean; resolve(): void }[] = [];
  private readonly given = { successes: 0, verdicts: 0 };
  private readonly stored = { successes: 0, verdicts: 0 };
  private failures = 0;
  /** Whether a try of this batch may have been stored. Its repeat then finds nothing left to do. */
  private mayBeStored = false;
  private isBusy = false;
  private isClosed = false;

  constructor(
    private readonly ledger: Ledger,
    private readonly membership: Membership,
    private readonly listener: { due(dueIn: number): void; failed(error: Error): void },
  ) {}

  /** Why outcomes cannot be stored just now. */
  failure: Error | undefined;

  /**
   * Waits while a take could overtake a message on its way back. Throws while outcomes cannot be
   * stored, since a take would only pile up more.
   */
  async catchUp(): Promise<void> {
    if (!this.failure && this.stored.verdicts < this.given.verdicts) {
      await this.waitFor(() => this.failure !== undefined);
    }
    if (this.failure) throw this.failure;
  }

  ack(loan: Loan): void {
    if (loan.origin === 'again') return this.enqueue({ loan, outcome: ACK });
    if (loan.origin === 'unheld') return;
    this.successes.push(loan);
    this.given.successes++;
    this.schedule();
  }

  settle(loan: Loan, outcome: Outcome): Promise<Settlement> {
    if (this.isClosed) return Promise.resolve('lost');
    if (loan.origin === 'unheld' && outcome.type !== 'dead-letter')
      return Promise.resolve('stored');
    return new Promise((resolve) => this.enqueue({ loan, outcome, resolve }));
  }

  /** Resolves once the outcomes given so far are stored, whatever comes after them. */
  flush(): Promise<void> {
    return this.waitFor(() => false);
  }

  private waitFor(isCutShort: () => boolean): Promise<void> {
    const { successes, verdicts } = this.given;
    const isDone = (): boolean =>
      this.isClosed ||
      isCutShort() ||
      (this.stored.successes >= successes && this.stored.verdicts >= verdicts);
    return isDone()
      ? Promise.resolve()
      : new Promise((resolve) => this.flushes.push({ isDone, resolve }));
  }

  /** Gives up on what is not stored. Those messages come again. */
  close(): void {
    this.isClosed = true;
    this.retryAlarm.clear();
    for (const { resolve } of [...(this.batch?.verdicts ?? []), ...this.verdicts.take()])
      resolve?.('lost');
    this.resolveFlushes();
  }

  private enqueue(verdict: Verdict): void {
    this.verdicts.push(verdict);
    this.given.verdicts++;
    this.schedule();
  }

  private schedule(): void {
    if (this.isBusy) return;
    this.isBusy = true;
    setImmediate(() => void this.send());
  }

  private async send(): Promise<void> {
    while (!this.isClosed && (this.batch || this.successes.length + this.verdicts.length > 0)) {
      const { successes, verdicts } = (this.batch ??= this.nextBatch());
      try {
        await this.membership.act(() => this.store(successes, verdicts));
      } catch (error) {
        if (this.isClosed) return;
        if (error instanceof LinkFailure) this.mayBeStored ||= error.sent;
        if (isRefusal(error, 'UNREGISTERED')) this.mayBeStored = false;
        this.listener.failed((this.failure = toError(error)));
        this.resolveFlushes();
        return this.retryAlarm.ringWithin(retryDelay(this.failures++));
      }
      this.batch = this.failure = undefined;
      this.failures = 0;
      this.mayBeStored = false;
      this.stored.successes += successes.length;
      this.stored.verdicts += verdicts.length;
      this.resolveFlushes();
    }
    this.isBusy = false;
  }

  private nextBatch(): { successes: Loan[]; verdicts: Verdict[] } {
    const verdicts: Verdict[] = [];
    for (
      let bytes = 0;
      this.verdicts.first && verdicts.length < BATCH.verdicts && bytes < BATCH.bytes;
    ) {
      const verdict = this.verdicts.shift()!;
      if (verdict.outcome.type === 'dead-letter') bytes += sizeOf(verdict.loan.content);
      verdicts.push(verdict);
    }
    return { successes: this.successes.take(BATCH.successes), verdicts };
  }

  private async store(successes: Loan[], verdicts: Verdict[]): Promise<void> {
    const { loans, name } = this.membership;
    const tokens = successes.filter((loan) => loans.has(loan)).map((loan) => loan.token);
    // One argument, since ioredis spends more on each than Lua does on decoding them all.
    const args: Argument[] = [JSON.stringify(tokens)];
    const ours = verdicts.filter(({ loan }) => loan.origin === 'unheld' || loans.has(loan));
    for (const { loan, outcome } of ours) args.push(...argumentsOf(loan, outcome));

    const [dueIn, ...results] = await this.ledger.run<[number, ...number[]]>('settle', name, args);
    for (const loan of successes) loans.delete(loan);
    const unknown = this.mayBeStored ? 'stored' : 'lost';
    ours.forEach(({ loan, outcome, resolve }, index) => {
      if (!outcome.type.endsWith('-trial')) loans.delete(loan);
      resolve?.(([unknown, 'stored', 'superseded'] as const)[results[index]!]!);
    });
    for (const { resolve } of verdicts) resolve?.(unknown);
    this.listener.due(dueIn);
  }

  private resolveFlushes(): void {
    this.flushes = this.flushes.filter((flush) => !flush.isDone() || flush.resolve());
  }
}
