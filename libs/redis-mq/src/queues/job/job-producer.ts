import { distinctUntilChanged, map, Observable } from 'rxjs';
import {
  readPlan,
  type SendOptions,
  sendRules,
  type TimingOptions,
  timingRules,
} from '../../engine/producer/send-options.js';
import type { CallOrder } from '../../engine/producer/call-order.js';
import type { Sender } from '../../engine/producer/sender.js';
import { type Contract, toContract } from '../../message/contract.js';
import { ConfigurationError } from '../../message/errors.js';
import type { Json } from '../../message/json-type.js';
import { whyUnstored } from '../../message/unstored.js';
import { type Clock, within } from '../../support/clock.js';
import { onAbort } from '../../support/on-abort.js';
import * as rule from '../../support/rules.js';
import { JobFailedError, JobNotFoundError, JobResultError, JobWaitError } from './job-errors.js';
import { JOB, type JobPlan, labelRule, priorityRule } from './job-format.js';
import type { JobRef } from './job-options.js';
import { decodeValue } from './job-value.js';
import {
  hasEnded,
  type Job,
  type JobObserver,
  JOB_STATES,
  type JobState,
  type JobStore,
  presentJob,
  type StoredJob,
} from './job.js';

/** The id of a job. A number stands for its digits. */
export type JobId = string | number | bigint;

/** Options of `addMany`. Each applies to every job. */
export interface AddJobsOptions extends SendOptions, TimingOptions {
  /** Lower runs first, and equal ones in order of arrival. An integer within ±2,097,152. Default: 0. */
  priority?: number;
  /** The tenant. Among equal priorities, keys take turns. Default: the contract's, or none. */
  key?: string | number | bigint;
}

/** Options of `add`. */
export interface AddJobOptions extends AddJobsOptions {
  /** Unique while the job is unfinished, and free again once it has ended. Default: a new one. */
  id?: JobId;
  /**
   * For an `id` that is unfinished. `'keep'`, the default, stores nothing. `'replace'` takes the place of
   * the job or, if that is running, follows it.
   */
  ifPending?: 'keep' | 'replace';
}

/** What came of adding a job. */
export interface AddedJob {
  id: string;
  /** `false` if the id was unfinished, had not been cancelled, and was kept. */
  added: boolean;
}

/** Which jobs `list` gives. */
export interface ListJobsOptions {
  state: JobState;
  /** Default: 100, and at most 1,000. A page also ends at about 4 MiB. */
  limit?: number;
  /** That of the page before. */
  cursor?: string;
}

/** Some of the jobs in one state. */
export interface JobPage<Payload = unknown, Result = unknown> {
  jobs: Job<Payload, Result>[];
  /** For the next page. Unset on the last. */
  cursor: string | undefined;
}

/** How long `result` waits. Neither cancels the job. */
export interface ResultOptions {
  /** In milliseconds. Default: none. */
  timeout?: number;
  signal?: AbortSignal;
}

const manyRules: rule.Rules<AddJobsOptions> = {
  ...sendRules,
  ...timingRules,
  priority: priorityRule,
  key: labelRule,
};
const oneRules: rule.Rules<AddJobOptions> = {
  ...manyRules,
  id: labelRule,
  ifPending: rule.oneOf('keep', 'replace'),
};
const stateRule = rule.oneOf(...JOB_STATES);
const listRules: rule.Rules<ListJobsOptions> = {
  state: stateRule,
  limit: rule.integer(1, 1_000),
  cursor: rule.text,
};
const resultRules: rule.Rules<ResultOptions> = {
  timeout: rule.milliseconds(1, rule.MAX_TIMER),
  signal: rule.matching(
    'an AbortSignal',
    (value) => rule.isObject(value) && 'throwIfAborted' in value,
  ),
};

type Completion = { state: 'completed'; result: string | undefined };

/** What can differ between two looks at an id. */
const CHANGING = ['token', 'state', 'progress', 'attempts', 'dueAt'] as const;

/** Adds jobs, and follows them from any process. */
export class JobProducer {
  constructor(
    private readonly sender: Sender,
    private readonly broker: { jobs: JobStore; order: CallOrder; clock: Clock },
  ) {}

  /** Adds a job, and gives its id once Redis has it. */
  async add<Payload>(
    job: JobRef<Payload>,
    payload: NoInfer<Payload>,
    options?: AddJobOptions,
  ): Promise<AddedJob> {
    const contract = toContract('job', job);
    const plan = planOf(contract, options, oneRules);
    const stored = await this.sender.send(contract, payload, plan, JOB);
    return { id: plan.subject ?? stored!, added: stored !== null };
  }

  /** Adds jobs in order. If one payload is refused, none is added. */
  async addMany<Payload>(
    job: JobRef<Payload>,
    payloads: Iterable<NoInfer<Payload>>,
    options?: AddJobsOptions,
  ): Promise<AddedJob[]> {
    const contract = toContract('job', job);
    const plan = planOf(contract, options, manyRules);
    const ids = await this.sender.sendMany(contract, payloads, plan, JOB);
    return ids.map((id) => ({ id: id!, added: true }));
  }

  /** The newest job of an id, or `undefined` if there is none. */
  async get<Payload, Result>(
    job: JobRef<Payload, Result>,
    id: JobId,
  ): Promise<Job<Payload, Result> | undefined> {
    const [contract, checked] = identify(job, id);
    const { jobs, order } = this.broker;
    const stored = await order.onId(contract.name, checked, 'read', (timeLeft) =>
      jobs.get(contract.name, checked, timeLeft),
    );
    return stored && presentJob(contract.codec, stored);
  }

  /** A page of the jobs in one state. Those that have ended come newest first. */
  async list<Payload, Result>(
    job: JobRef<Payload, Result>,
    options: ListJobsOptions,
  ): Promise<JobPage<Payload, Result>> {
    const contract = toContract('job', job);
    const owner = `Listing "${contract.name}"`;
    const { state, limit = 100, cursor } = rule.readOptions(owner, options ?? {}, listRules);
    rule.readValue(owner, 'state', state, stateRule);
    const { jobs, order } = this.broker;
    const page = await order.readAll(contract.name, (timeLeft) =>
      jobs.list(contract.name, { state, limit, cursor }, timeLeft),
    );
    return {
      jobs: page.jobs.map((stored) => presentJob(contract.codec, stored)),
      cursor: page.cursor,
    };
  }

  /**
   * Waits for a job to end, and gives what its handler returned. Rejects with `JobFailedError` if it ends
   * otherwise, `JobResultError` if what it returned could not be stored, `JobNotFoundError` if it is unknown,
   * `JobWaitError`, or the reason of `signal`.
   */
  async result<Result>(
    job: JobRef<unknown, Result>,
    id: JobId,
    options: ResultOptions = {},
  ): Promise<Json<Result>> {
    const [contract, checked] = identify(job, id);
    const { name } = contract;
    const { timeout, signal } = rule.readOptions(`Waiting on "${name}"`, options, resultRules);
    signal?.throwIfAborted();
    const cleanUps: (() => void)[] = [];
    const ended = await new Promise<StoredJob | Completion>((resolve, reject) => {
      const giveUp = (why: JobWaitError['reason']) => (): void =>
        reject(new JobWaitError(name, checked, why));
      const next = (stored: StoredJob | undefined): void => {
        if (!stored) reject(new JobNotFoundError(name, checked));
        else if (hasEnded(stored)) resolve(stored);
      };
      cleanUps.push(
        this.follow(name, checked, {
          completed: (result) => resolve({ state: 'completed', result }),
          next,
          error: reject,
          closed: giveUp('shutdown'),
        }),
      );
      if (timeout) cleanUps.push(this.broker.clock.after(timeout, giveUp('timeout')));
      if (signal) cleanUps.push(onAbort(signal, () => reject(signal.reason as Error)));
    }).finally(() => cleanUps.forEach((cleanUp) => cleanUp()));
    const reason = whyUnstored(ended.result);
    if (reason !== undefined) throw new JobResultError(name, checked, reason);
    if (ended.state === 'completed') return decodeValue(ended.result) as Json<Result>;
    throw new JobFailedError(name, presentJob(contract.codec, ended));
  }

  /**
   * Emits a job as it is now and after each change; changes that come close together may show as one.
   * Completes when the job ends or the app closes, and fails with `JobNotFoundError` if it is unknown.
   */
  watch<Payload, Result>(
    job: JobRef<Payload, Result>,
    id: JobId,
  ): Observable<Job<Payload, Result>> {
    const [contract, checked] = identify(job, id);
    return new Observable<StoredJob>((subscriber) =>
      this.follow(contract.name, checked, {
        next(stored) {
          if (!stored) return subscriber.error(new JobNotFoundError(contract.name, checked));
          subscriber.next(stored);
          if (hasEnded(stored)) subscriber.complete();
        },
        error: (error) => subscriber.error(error),
        closed: () => subscriber.complete(),
      }),
    ).pipe(
      distinctUntilChanged((a, b) => CHANGING.every((field) => a[field] === b[field])),
      map((stored) => presentJob(contract.codec, stored)),
    );
  }

  /**
   * Gives `true` if the job was unfinished. One that has not started never does. One that is running has
   * its signal aborted: it is `cancelled` if it then throws, and `completed` if it returns.
   * Like `get` and `list`, it waits for Redis up to `sendTimeout`. If its reply is lost it rejects, and
   * `get` tells what happened.
   */
  async cancel(job: JobRef, id: JobId): Promise<boolean> {
    const [contract, checked] = identify(job, id);
    const { jobs, order } = this.broker;
    return await order.onId(contract.name, checked, 'write', (timeLeft) =>
      jobs.cancel(contract.name, checked, undefined, timeLeft),
    );
  }

  /** Starts a watch after the earlier calls on its id, and returns the function that stops it. */
  private follow(name: string, id: string, observer: Omit<JobObserver, 'started'>): () => void {
    const { jobs, order } = this.broker;
    let isStopped = false;
    let stop: (() => void) | undefined;
    const start = (started: () => void): void => {
      if (isStopped) return started();
      const stopWatch = jobs.watch(name, id, { started, ...observer });
      stop = () => (stopWatch(), started());
    };
    order
      // A watch waits through an outage, but the calls behind it must not.
      .onId(name, id, 'read', (timeLeft) => within(timeLeft, new Promise<void>(start)))
      .catch((error: Error) => observer.error(error));
    return () => ((isStopped = true), stop?.());
  }
}

function planOf(
  { name, retention }: Contract,
  given: unknown,
  rules: rule.Rules<AddJobsOptions>,
): JobPlan {
  if (given === undefined) return { retention };
  const owner = `Adding to "${name}"`;
  const { id, ...plan } = readPlan<JobPlan>(owner, given, rules);
  if (plan.ifPending && id === undefined)
    throw new ConfigurationError(`${owner}: "ifPending" needs an "id".`);
  return { subject: id, retention, ...plan };
}

function identify(job: unknown, id: unknown): [Contract, string] {
  const contract = toContract('job', job);
  return [contract, rule.readValue(`A job of "${contract.name}"`, 'id', id, labelRule)];
}
