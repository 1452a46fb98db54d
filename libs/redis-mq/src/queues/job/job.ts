import { type CodecOption, decodeOrRaw } from '../../message/codec.js';
import type { Content } from '../../message/message.js';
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
  /** As it is stored, before any schema. Its bytes where it does not decode. */
  payload: Payload;
  /** The last value that its handler gave to `ctx.progress`. */
  progress: unknown;
  /** What its handler returned, once it is `completed`. */
  result: Result | undefined;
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
  readonly content: Content;
  readonly progress?: string;
  readonly result?: string;
  /** Set where it has one that cannot be read. */
  readonly whyNoResult?: string;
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

/** Is told of a job now and at its changes. It gets nothing after an end, a `next(undefined)` or another call. */
export interface JobObserver {
  /** With `undefined` if the job is unknown. */
  next(job: StoredJob | undefined): void;
  error(error: Error): void;
  /** The app is closing, and the job has not ended. */
  closed(): void;
}

/** The jobs of every name, on Redis or in the testing kit. */
export interface JobStore {
  get(name: string, id: string): Promise<StoredJob | undefined>;
  list(
    name: string,
    state: JobState,
    limit: number,
    cursor: string | undefined,
  ): Promise<{ jobs: StoredJob[]; cursor: string | undefined }>;
  cancel(name: string, id: string): Promise<boolean>;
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
    payload: decodeOrRaw(open(stored.content).body, codec) as Payload,
    progress: decodeValue(stored.progress),
    result: decodeValue(stored.result) as Result | undefined,
    error: stored.error,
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
