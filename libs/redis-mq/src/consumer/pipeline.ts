import { inCleanContext } from '../message/clean-context.js';
import { decode } from '../message/codec.js';
import type { BatchContext, MessageContext } from '../message/context.js';
import {
  HandlerTimeoutError,
  InvalidPayloadError,
  PostponeError,
  toError,
} from '../message/errors.js';
import { monotonicTime } from '../message/real-time.js';
import { isThenable, validate } from '../message/schema.js';
import { open } from '../message/wire.js';
import type { Conclusion } from './conclusion.js';
import { isLastFailure, judge } from './decide.js';
import type { Environment, Handler } from './environment.js';
import { type Job, JobContext } from './job.js';
import type { Subscription } from './subscription.js';

/** One call of the handler, with the validation before it. */
interface Call {
  readonly jobs: Job[];
  /** What a batch handler has failed by index. */
  readonly failures: Map<Job, Error> | undefined;
  isTimedOut: boolean;
}

/** A call of the handler that threw. */
interface Failure {
  readonly jobs: Job[];
  readonly error: Error;
  readonly duration: number;
}

/** Takes the jobs of one slot through decode, validate, invoke and conclude. */
export class Pipeline {
  private readonly pattern: string | undefined;

  constructor(
    private readonly subscription: Subscription,
    private readonly handler: Handler,
    private readonly conclusion: Conclusion,
    private readonly environment: Environment,
  ) {
    this.pattern = subscription.mode === 'pattern' ? subscription.identity.source : undefined;
  }

  /** Takes one job, or a batch. Never rejects. */
  run(jobs: Job[]): Promise<void> {
    if (jobs.some((job) => job.delivery.crash)) return this.runAfterCrash(jobs);
    return this.handle(jobs);
  }

  private async runAfterCrash(jobs: Job[]): Promise<void> {
    const { trials } = this.environment;
    const cleared: Job[] = [];
    for (const job of jobs) {
      const verdict = judge(job.delivery, this.subscription.settings);
      if (verdict === 'run') cleared.push(job);
      else if (verdict === 'trial') await trials.hold(job, () => this.handle([job]));
      else {
        const error = new Error('The process died while it was handling this message');
        this.conclusion.deadLetter(job, error, job.delivery.attempt - 1, 0);
      }
    }
    if (cleared.length > 0) await trials.standAside();
    await this.handle(cleared);
  }

  private handle(jobs: Job[]): Promise<void> {
    return this.process(jobs, this.onFailure);
  }

  private readonly onFailure = (failure: Failure): Promise<void> =>
    this.concludeFailure(failure, true);

  private decode(job: Job): void {
    const { maxMessageSize, clock } = this.environment;
    try {
      const { size } = job;
      if (size > maxMessageSize) {
        throw new InvalidPayloadError(
          `The message has ${size} bytes, and maxMessageSize is ${maxMessageSize}`,
        );
      }
      const { body, metadata } = open(job.delivery.content);
      const isExpired = metadata?.expiresAt !== undefined && metadata.expiresAt <= clock.now();
      if (isExpired && !job.delivery.isRedriven) return this.conclusion.expire(job);
      if (metadata?.headers) job.headers = metadata.headers;
      job.payload = decode(body, this.subscription.settings.codec, this.handler.declared);
    } catch (error) {
      this.conclusion.fail(job, toError(error), 0);
    }
  }

  /** Concludes every job, except that those of a call that threw go to `onFailure`. */
  private async process(all: Job[], onFailure: (failure: Failure) => unknown): Promise<void> {
    for (const job of all) this.decode(job);
    const jobs = unsettled(all);
    if (jobs.length === 0) return;
    const { batch, schema } = this.subscription.settings;
    const failures = batch && new Map<Job, Error>();
    const call: Call = { jobs, failures, isTimedOut: false };
    const startedAt = monotonicTime();
    try {
      const result = schema ? this.validateAndInvoke(call) : this.invoke(jobs, failures);
      if (isThenable(result)) await this.limitTime(result, call);
    } catch (thrown) {
      const duration = monotonicTime() - startedAt;
      await onFailure({ jobs: unsettled(jobs), error: toError(thrown), duration });
      return;
    }
    const isTimed = failures || this.environment.events.wantsSuccesses;
    const duration = isTimed ? monotonicTime() - startedAt : 0;
    for (const job of jobs) {
      const failure = failures?.get(job);
      if (failure) this.conclusion.fail(job, failure, duration);
      else this.conclusion.succeed(job, duration);
    }
  }

  /**
   * Looks for the message that fails a batch by halving it, so that the others lose no attempt.
   * When both halves fail, the cause is more likely an outage, and the search stops if it can.
   * Each half is decoded afresh, since the handler may have changed the payloads before it failed.
   */
  private async concludeFailure(
    { jobs, error, duration }: Failure,
    isPromising: boolean,
  ): Promise<void> {
    const { settings } = this.subscription;
    const isFinal = ({ source, delivery }: Job): boolean =>
      !source.guarantees.redelivery || isLastFailure(error, delivery.attempt, settings);
    const maySplit = jobs.length > 1 && !settings.atMostOnce && !(error instanceof PostponeError);
    if (maySplit && jobs.some(isFinal)) {
      for (const half of halve(jobs)) await this.handle(half);
    } else if (maySplit && isPromising && !settings.rateLimit) {
      const failures: Failure[] = [];
      for (const half of halve(jobs)) await this.process(half, (failure) => failures.push(failure));
      for (const failure of failures) await this.concludeFailure(failure, failures.length === 1);
    } else {
      for (const job of jobs) this.conclusion.fail(job, error, duration);
    }
  }

  /** The schema runs inside the call, so that `timeout` covers it too. */
  private async validateAndInvoke(call: Call): Promise<void> {
    const schema = this.subscription.settings.schema!;
    for (const job of call.jobs) {
      try {
        const payload = await inCleanContext(() => validate(schema, job.payload));
        if (call.isTimedOut) return;
        job.payload = payload;
      } catch (error) {
        if (call.isTimedOut) return;
        this.conclusion.fail(job, toError(error), 0);
      }
    }
    const valid = unsettled(call.jobs);
    if (valid.length > 0) await this.invoke(valid, call.failures);
  }

  private invoke(jobs: Job[], failures: Map<Job, Error> | undefined): unknown {
    const messages = jobs.map((job) => new JobContext(job, this.pattern));
    const payload = failures ? jobs.map((job) => job.payload) : jobs[0]!.payload;
    const context = failures ? batchContext(jobs, messages, failures) : messages[0]!;
    const { aroundHandler } = this.environment.instrumentation;
    const invoke = (): unknown => this.handler.invoke(payload, context);
    if (!aroundHandler) return inCleanContext(invoke);
    const { identity } = this.subscription;
    return inCleanContext(() => aroundHandler(identity, messages, invoke, failures !== undefined));
  }

  /** A handler that ignores its signal is left behind, so that it cannot hold its slot for ever. */
  private limitTime(result: PromiseLike<unknown>, call: Call): PromiseLike<unknown> {
    const { timeout } = this.subscription.settings;
    if (timeout === undefined) return result;
    return new Promise((resolve, reject) => {
      const cancel = this.environment.clock.after(timeout, () => {
        const error = new HandlerTimeoutError(`The handler ran past its timeout of ${timeout} ms`);
        call.isTimedOut = true;
        reject(error);
        for (const job of call.jobs) job.abort(error);
      });
      Promise.resolve(result).then(resolve, reject).then(cancel, cancel);
    });
  }
}

function unsettled(jobs: Job[]): Job[] {
  return jobs.some(isOver) ? jobs.filter((job) => !job.isOver) : jobs;
}

function halve(jobs: Job[]): Job[][] {
  return [jobs.slice(0, jobs.length >> 1), jobs.slice(jobs.length >> 1)];
}

function isOver(job: Job): boolean {
  return job.isOver;
}

function batchContext(
  jobs: Job[],
  messages: MessageContext[],
  failures: Map<Job, Error>,
): BatchContext {
  const controller = new AbortController();
  for (const job of jobs) job.controller = controller;
  return {
    messages,
    signal: controller.signal,
    fail(index, error) {
      const job = jobs[index];
      if (!job) throw new RangeError(`This batch of ${jobs.length} has no message ${index}.`);
      failures.set(job, toError(error));
    },
  };
}
