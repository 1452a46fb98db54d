import type { DropReason, RunFacts } from '../message/events.js';
import { decide } from './decide.js';
import type { Environment } from './environment.js';
import type { Job } from './job.js';
import type { Outcome } from './source.js';
import type { Subscription } from './subscription.js';

/** The end of the pipeline: settles each job once, and reports what became of it. */
export class Conclusion {
  constructor(
    private readonly subscription: Subscription,
    private readonly environment: Environment,
  ) {}

  succeed(job: Job, duration: number): void {
    if (job.isOver) return;
    job.isOver = true;
    job.source.ack(job.delivery);
    const { events } = this.environment;
    if (events.wantsSuccesses) events.emit({ type: 'handled', ...this.facts(job, duration) });
  }

  fail(job: Job, error: Error, duration: number): void {
    if (job.isOver) return;
    const { settings } = this.subscription;
    const { events } = this.environment;
    const { redelivery, deadLetters } = job.source.guarantees;
    const { attempt } = job.delivery;
    if (!deadLetters || job.delivery.isOrphan) {
      this.settle(job, { type: 'ack' });
      return this.reportDrop(job, 'failed', error);
    }
    if (!redelivery) return this.deadLetter(job, error, attempt, duration);

    const outcome = decide(error, attempt, settings, Math.random());
    if (outcome.type === 'dead-letter') return this.deadLetter(job, error, attempt, duration);
    const { delay } = outcome;
    const facts = this.facts(job, duration);
    this.settle(job, outcome, () =>
      events.emit(
        outcome.type === 'retry'
          ? { type: 'retried', ...facts, error, delay }
          : { type: 'postponed', ...facts, delay },
      ),
    );
  }

  deadLetter(job: Job, error: Error, attempts: number, duration: number): void {
    const facts = { ...this.facts(job, duration), attempt: attempts };
    this.settle(job, { type: 'dead-letter', attempts, error }, () =>
      this.environment.events.emit({ type: 'dead-lettered', ...facts, error }),
    );
  }

  expire(job: Job): void {
    this.settle(job, { type: 'expire' }, () => this.reportDrop(job, 'expired'));
  }

  /** Returns a job unfinished, with no attempt spent, where its source can take it back. */
  handBack(job: Job): void {
    if (job.canReturn) this.settle(job, { type: 'hand-back' });
    job.isOver = true;
  }

  private settle(job: Job, outcome: Outcome, report?: () => void): void {
    if (job.isOver) return;
    job.isOver = true;
    void job.source.settle(job.delivery, outcome).then((settlement) => {
      if (settlement === 'stored') report?.();
      if (settlement === 'superseded') {
        this.reportDrop(job, 'superseded', 'error' in outcome ? outcome.error : undefined);
      }
    });
  }

  private reportDrop({ delivery: { id } }: Job, reason: DropReason, error?: Error): void {
    const { identity } = this.subscription;
    this.environment.events.emit({ type: 'dropped', ...identity, reason, count: 1, id, error });
  }

  private facts({ delivery }: Job, duration: number): RunFacts {
    return { ...this.subscription.identity, id: delivery.id, attempt: delivery.attempt, duration };
  }
}
