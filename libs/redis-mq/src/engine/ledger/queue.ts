import type { DurableKind } from '../../message/contract.js';
import type { StoredDeadLetter } from '../../message/stored-message.js';

/** A durable queue by its plain names. */
export interface QueueAddress {
  readonly kind: DurableKind;
  readonly name: string;
  readonly group?: string;
  /** The count that the caller's contract declares, which the queue must have, or is given if it is new. */
  readonly partitions?: number;
}

/** How many messages of a queue are in each state. */
export interface QueueStats {
  /** Not yet given to a worker, whether due or not. */
  waiting: number;
  /** Held by a worker: running or prefetched. */
  active: number;
  /** Failed or postponed, and waiting for their next try. */
  retrying: number;
  dead: number;
}

/** The dead letters of a queue at one moment. */
export interface DeadCount {
  count: number;
  /** Marks the newest of them. Those that die later are above it. */
  upTo: number;
}

/** One ledger as the admin sees it. Dead letters go by their tokens here. */
export interface Queue {
  stats(): Promise<QueueStats>;
  /** Whether a send or a handler has used the name. */
  exists(): Promise<boolean>;
  /** The groups that read its key. */
  groups(): Promise<string[]>;
  countDead(): Promise<DeadCount>;
  /** A page of those that died by `upTo`, oldest first. */
  deadTokens(offset: number, limit: number, upTo?: number): Promise<string[]>;
  /** For each id, the dead letters that it can mean. */
  findDead(ids: readonly string[]): Promise<string[][]>;
  /** Leaves out tokens that are not dead. */
  readDead(tokens: readonly string[]): Promise<StoredDeadLetter[]>;
  /** Acts on those of the tokens that died by `upTo`, and gives how many. */
  clearDead(action: 'redrive' | 'purge', tokens: readonly string[], upTo: number): Promise<number>;
  /** Deletes what waits, in steps. */
  clear(onStep: (count: number) => void): Promise<void>;
  /** Gives whether it was paused before. */
  setPaused(paused: boolean): Promise<boolean>;
}

/** The groups that read any of the keys of a queue. */
export async function groupsOf(parts: readonly Queue[]): Promise<string[]> {
  return [...new Set((await Promise.all(parts.map((part) => part.groups()))).flat())];
}

export async function anyExists(parts: readonly Queue[]): Promise<boolean> {
  return (await Promise.all(parts.map((part) => part.exists()))).includes(true);
}

export function sumOf<Part>(parts: readonly Part[], count: (part: Part) => number): number {
  return parts.reduce((sum, part) => sum + count(part), 0);
}

/** Messages per call of the admin: a few milliseconds of Redis's only thread. */
export const STEP = 500;

export function* chunksOf(all: readonly string[]): Generator<string[]> {
  for (let at = 0; at < all.length; at += STEP) yield all.slice(at, at + STEP);
}
