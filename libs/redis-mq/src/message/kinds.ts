// The dashboard's page bundles this file, so it imports nothing.

export const DURABLE_KINDS = ['stream', 'list', 'delayed', 'job'] as const;

/** The kinds of queue that keep a message until it is handled. */
export type DurableKind = (typeof DURABLE_KINDS)[number];

/** The Redis structures that carry messages. */
export type QueueKind = DurableKind | 'channel';

/** What the admin and the add-ons know of a kind of queue. */
interface Traits {
  /** As in "the delayed set". */
  readonly noun: string;
  /** The type of its key. A kind that stores nothing has none. */
  readonly redisType?: string;
  /** Whether groups read it. Its messages are then entries, which have fields and stay as history, in partitions. */
  readonly hasGroups?: boolean;
  /** Whether a message is its payload alone, and so has neither an id nor a time. */
  readonly isBare?: boolean;
  /** Whether schedules add to it. */
  readonly hasSchedules?: boolean;
}

export const KINDS: Readonly<Record<QueueKind, Traits>> = {
  stream: { noun: 'stream', redisType: 'stream', hasGroups: true },
  list: { noun: 'list', redisType: 'list', isBare: true },
  delayed: { noun: 'delayed set', redisType: 'zset' },
  job: { noun: 'job', redisType: 'hash', hasSchedules: true },
  channel: { noun: 'channel', isBare: true },
};

export const QUEUE_KINDS = Object.keys(KINDS) as QueueKind[];

/** Whether this names a stream apart from any group. That has nothing to pause, and no workers or dead letters. */
export function isGroupless({ kind, group }: { kind: QueueKind; group?: string }): boolean {
  return Boolean(KINDS[kind].hasGroups) && group === undefined;
}
