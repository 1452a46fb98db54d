import { type CodecOption, decodeOrRaw } from '../../message/codec.js';
import type { Json } from '../../message/json-type.js';
import type { Content } from '../../message/message.js';
import { whyUnstored } from '../../message/unstored.js';
import { open } from '../../message/wire.js';
import { decodeValue } from './job-value.js';

export const JOB_STATES = [
  'scheduled',
  'waiting',
  'active',
  'retrying',
  'completed',
  'dead',
  'cancelled',
  'expired',
] as const;

/** Where a job is. The last four are ends, and only a redrive brings a `dead` job back. */
export type JobState = (typeof JOB_STATES)[number];

/** A job at one moment. */
export interface Job<Payload = unknown, Result = unknown> {
  id: string;
  state: JobState;
  /**
   * As it is stored, before any schema. Its bytes where it does not decode. A history that is short of room drops
   * payloads of 1 KiB or more to keep more results, so it can be `undefined` for a job that is not dead and has ended.
   */
  payload: Payload;
  /** The last value that its handler gave to `ctx.progress`. */
  progress: unknown;
  /** What its handler returned, once it is `completed`. If that could not be stored, `error` says why. */
  result: Json<Result> | undefined;
  /** Why its last attempt failed, until it ends in another way than `dead`. */
  error: string | undefined;
  /** Its runs so far, as `ctx.attempt` counts them. */
  attempts: number;
  key: string | undefined;
  priority: number;
  /** The id of the schedule that made it. */
  schedule: string | undefined;
  addedAt: Date;
  /** The time that it was scheduled for or, while it is `retrying`, that of its next attempt. */
  dueAt: Date | undefined;
  /** When its last attempt started. */
  startedAt: Date | undefined;
  endedAt: Date | undefined;
}

/** Which schedule made a job, and for what time, in epoch milliseconds. */
export interface Occurrence {
  readonly schedule: string;
  readonly dueAt: number;
}

/** A job as a store gives it, with its values still encoded and its times in epoch milliseconds. */
export interface StoredJob {
  /** Differs between the jobs of one id. */
  readonly token: string;
  readonly id: string;
  readonly state: JobState;
  /** Unset where it was not asked for, or the history has dropped it. */
  readonly content: Content | undefined;
  readonly progress?: string;
  readonly result?: string;
  readonly error?: string;
  readonly attempts: number;
  readonly key?: string;
  readonly priority?: number;
  readonly occurrence?: Occurrence;
  readonly addedAt: number;
  readonly dueAt?: number;
  readonly startedAt?: number;
  readonly endedAt?: number;
}

/** Is told of a job's changes. It gets nothing after an end, a `next(undefined)`, an error or the close. */
export interface JobObserver {
  /** An observer that has this may be told of nothing but the end, and of a success by this in place of `next`. */
  readonly completed?: (result: string | undefined) => void;
  /** The store knows which job is meant, or cannot be reached for now. It may be called again. */
  started(): void;
  /** With `undefined` if the job is unknown. */
  next(job: StoredJob | undefined): void;
  error(error: Error): void;
  /** The app is closing, and the job has not ended. */
  closed(): void;
}

/** The jobs of every name, on Redis or in the testing kit. A call waits out an outage for `timeLeft` ms. */
export interface JobStore {
  get(name: string, id: string, timeLeft: number): Promise<StoredJob | undefined>;
  list(
    name: string,
    page: { state: JobState; limit: number; cursor: string | undefined },
    timeLeft: number,
  ): Promise<{ jobs: StoredJob[]; cursor: string | undefined }>;
  /** Cancels the unfinished jobs of an id or, given a serial, only that one. */
  cancel(name: string, id: string, serial: string | undefined, timeLeft: number): Promise<boolean>;
  /** How many jobs of each key are due and have no worker. */
  countByKey(name: string): Promise<Map<string, number>>;
  /** Returns the function that stops it. */
  watch(name: string, id: string, observer: JobObserver): () => void;
  /** Gives each observer a last look within `limit` ms and closes it. Later ones get one look. */
  endWatches(limit: number): Promise<void>;
}

export function hasEnded({ endedAt }: { endedAt?: unknown }): boolean {
  return endedAt !== undefined;
}

export function presentJob<Payload, Result>(
  codec: CodecOption | undefined,
  stored: StoredJob,
): Job<Payload, Result> {
  const dateOf = (time: number | undefined): Date | undefined =>
    time === undefined ? undefined : new Date(time);
  return {
    id: stored.id,
    state: stored.state,
    payload: (stored.content && decodeOrRaw(open(stored.content).body, codec)) as Payload,
    progress: decodeValue(stored.progress),
    result: decodeValue(stored.result) as Json<Result> | undefined,
    error: whyUnstored(stored.result) ?? stored.error,
    attempts: stored.attempts,
    key: stored.key,
    priority: stored.priority ?? 0,
    schedule: stored.occurrence?.schedule,
    addedAt: new Date(stored.addedAt),
    dueAt: dateOf(stored.dueAt),
    startedAt: dateOf(stored.startedAt),
    endedAt: dateOf(stored.endedAt),
  };
}
