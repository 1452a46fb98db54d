import type { DropReason, RunFacts } from '../../message/events.js';
import { unstored } from '../../message/unstored.js';
import { reasonOf } from '../../support/reason.js';
import { callBackoff } from './call-backoff.js';
import { countedAttempt, decide } from './decide.js';
import type { Dependencies } from './dependencies.js';
import type { InFlight } from './in-flight.js';
import type { Outcome } from './source.js';
import type { Subscription } from './subscription.js';

/** The end of the pipeline: settles each message once, and reports what became of it. */
export class Outcomes {
  constructor(
    private readonly subscription: Subscription,
    private readonly dependencies: Dependencies,
  ) {}

  succeed(message: InFlight, duration: number, result: unknown): void {
    if (message.isOver) return;
    const { mode } = this.subscription;
    if (mode.encodeResult) {
      try {
        message.delivery.result = mode.encodeResult(result, this.dependencies.maxMessageSize);
      } catch (error) {
        message.delivery.result = unstored(reasonOf(error));
        this.reportUnstored('a result', error);
      }
    }
    message.beforeSettling?.();
    message.isOver = true;
    message.source.ack?.(message.delivery);
    const { events } = this.dependencies;
    if (events.wantsSuccesses) events.emit({ type: 'handled', ...this.facts(message, duration) });
  }

  /** Settles the message at once, unless a `backoff` function must be awaited first. Never rejects. */
  async fail(message: InFlight, error: Error, duration: number): Promise<void> {
    if (message.isOver) return;
    const { settings } = this.subscription;
    const { events } = this.dependencies;
    const { redelivery, deadLetters } = message.source.guarantees;
    const { attempt } = message.delivery;
    if (!deadLetters || message.delivery.isOrphan) {
      message.isOver = true;
      return this.reportDrop(message, 'failed', error);
    }
    if (!redelivery) return this.deadLetter(message, error, attempt, duration);

    const counted = countedAttempt(message.delivery);
    const outcome = decide(error, counted, settings, Math.random());
    if (outcome.type === 'dead-letter') return this.deadLetter(message, error, attempt, duration);
    const { backoff } = settings;
    if (outcome.type === 'retry' && typeof backoff === 'function') {
      outcome.delay = (await this.delayFrom(() => backoff(counted, error))) ?? outcome.delay;
    }
    const { delay } = outcome;
    const facts = this.facts(message, duration);
    this.settle(message, outcome, () =>
      events.emit(
        outcome.type === 'retry'
          ? { type: 'retried', ...facts, error, delay }
          : { type: 'postponed', ...facts, delay },
      ),
    );
  }

  deadLetter(message: InFlight, error: Error, attempts: number, duration: number): void {
    const facts = { ...this.facts(message, duration), attempt: attempts };
    this.settle(message, { type: 'dead-letter', attempts, error }, () =>
      this.dependencies.events.emit({ type: 'dead-lettered', ...facts, error }),
    );
  }

  expire(message: InFlight): void {
    this.settle(message, { type: 'expire' }, () => this.reportDrop(message, 'expired'));
  }

  /** Releases a message unfinished, with no attempt spent, if its source redelivers. */
  release(message: InFlight): void {
    if (message.canReturn) this.settle(message, { type: 'release' });
    message.isOver = true;
  }

  /** What a handler gives to be stored never fails its message, since its work is done all the same. */
  reportUnstored(what: string, error: unknown): void {
    const subject = `${this.subscription.identity.handler} gave ${what} that cannot be stored`;
    this.dependencies.events.fault(subject, error);
  }

  /** A broken backoff function must cost neither the message nor a hot loop, so it is only reported. */
  private async delayFrom(backoff: () => unknown): Promise<number | undefined> {
    const { clock, events } = this.dependencies;
    try {
      return await callBackoff(backoff, clock);
    } catch (error) {
      const subject = `${this.subscription.identity.handler}: "backoff" failed, so the default delay applies`;
      events.fault(subject, error);
      return undefined;
    }
  }

  private settle(message: InFlight, outcome: Outcome, report?: () => void): void {
    if (message.isOver) return;
    message.beforeSettling?.();
    message.isOver = true;
    const settling =
      message.source.settle?.(message.delivery, outcome) ?? Promise.resolve('stored');
    void settling.then((settlement) => {
      if (settlement === 'stored') report?.();
      if (settlement === 'cancelled') this.reportDrop(message, 'cancelled');
      if (settlement === 'superseded') {
        this.reportDrop(message, 'superseded', 'error' in outcome ? outcome.error : undefined);
      }
    });
  }

  private reportDrop({ delivery: { id } }: InFlight, reason: DropReason, error?: Error): void {
    const { identity } = this.subscription;
    this.dependencies.events.emit({ type: 'dropped', ...identity, reason, count: 1, id, error });
  }

  private facts({ delivery }: InFlight, duration: number): RunFacts {
    return { id: delivery.id, attempt: delivery.attempt, duration, ...this.subscription.identity };
  }
}
