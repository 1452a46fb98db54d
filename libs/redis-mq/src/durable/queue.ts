import { ConfigurationError } from '../message/errors.js';
import type { Content } from '../message/message.js';

/** How many messages of a queue are in each state. */
export interface QueueStats {
  /** Not yet given to a worker. For a delayed set, whether due or not. */
  waiting: number;
  /** Held by a worker: running or prefetched. */
  active: number;
  /** Failed or postponed, and waiting for their next try. */
  retrying: number;
  dead: number;
}

/** A dead letter as it is stored. */
export interface StoredDeadLetter {
  id: string;
  content: Content;
  error: string;
  stack: string;
  attempts: number;
  failedAt: Date;
}

/** The dead letters of a queue at one moment. */
export interface DeadCount {
  count: number;
  /** Marks the newest of them. Those that die later are above it. */
  upTo: number;
}

/** The refusal to clear dead letters by an id that several share. */
export function ambiguousId(id: string): ConfigurationError {
  return new ConfigurationError(
    `Several dead letters were scheduled as "${id}". Name each by the id that it is listed with.`,
  );
}

/** One list, delayed set, or group of one Redis stream, as the admin sees it. */
export interface Queue {
  readonly name: string;
  stats(): Promise<QueueStats>;
  /** Whether a send or a handler has used the name. */
  exists(): Promise<boolean>;
  /** The groups of its stream, if it is on one. */
  groups(): Promise<string[]>;
  countDead(): Promise<DeadCount>;
  /** Oldest first. */
  deadLetters(offset: number, limit: number): Promise<StoredDeadLetter[]>;
  /** Leaves out ids that are not dead. */
  findDead(ids: readonly string[]): Promise<StoredDeadLetter[]>;
  /** Acts on the given ids, or on all, that died by `upTo`. Calls `progress` with each step's count. */
  clearDead(
    action: 'redrive' | 'purge',
    ids: readonly string[] | undefined,
    upTo: number,
    progress: (count: number) => void,
  ): Promise<void>;
  setPaused(paused: boolean): Promise<void>;
}
