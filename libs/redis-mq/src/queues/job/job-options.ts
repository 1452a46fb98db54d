import {
  type DurableHandlerOptions,
  durableRules,
  type RateLimit,
  rateLimitRule,
} from '../../engine/consumer/handler-options.js';
import type { ReadMode } from '../../engine/consumer/subscription.js';
import {
  type Contract,
  type ContractOptions,
  defineContract,
  type Retention,
  retentionRule,
} from '../../message/contract.js';
import * as rule from '../../support/rules.js';
import { RunningJob } from './job-context.js';
import { encodeValue } from './job-value.js';

/** What the contract of a job can declare. */
export interface JobContractOptions<Sent, Received> extends ContractOptions<Sent, Received> {
  /** The key of a payload whose `add` names none. Among equal priorities, keys take turns. */
  key?(this: void, payload: Sent): string | number | bigint;
  /** How many finished jobs are kept. Default: the newest 10,000, for 24 hours, in 64 MiB. */
  retention?: Retention;
}

/** A job declared once, for its producers, its handlers and the admin. */
export interface JobContract<Sent = unknown, Result = unknown, Received = Sent> extends Contract<
  'job',
  Sent,
  Received
> {
  /** Never set. It carries the type of the result. */
  readonly '~result'?: Result;
}

/** A job by its name or its contract. */
export type JobRef<Sent = unknown, Result = unknown> = string | JobContract<Sent, Result, unknown>;

/** Options of `@OnJob`. */
export interface JobHandlerOptions extends DurableHandlerOptions {
  /** Jobs running at once across all processes. A dead worker's slots come back when its `lease` ends. */
  globalConcurrency?: number;
  /** The same, and a rate limit, for each key. Jobs with no key are not limited. */
  perKey?: { concurrency?: number; rateLimit?: RateLimit };
}

/** Declares a job: `defineJob<Payload, Result>('export-csv')`. Each name is a queue of its own. */
export function defineJob<Sent = unknown, Result = unknown, Received = Sent>(
  name: string,
  options: JobContractOptions<Sent, Received> = {},
): JobContract<Sent, Result, Received> {
  return defineContract('job', name, options, { key: rule.callback, retention: retentionRule });
}

export const jobMode: ReadMode = {
  kind: 'job',
  name: 'job',
  rules: {
    ...durableRules,
    globalConcurrency: rule.integer(1),
    perKey: rule.shape({ concurrency: rule.integer(1), rateLimit: rateLimitRule }),
  } satisfies rule.Rules<JobHandlerOptions>,
  contextOf: (message, outcomes) => new RunningJob(message, outcomes),
  encodeResult: (result, maxSize) =>
    result === undefined ? undefined : encodeValue('The result', result, maxSize),
};
