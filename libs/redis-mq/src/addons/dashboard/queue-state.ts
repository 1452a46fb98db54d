import type { QueueName, QueueReport } from './protocol.js';

/** What a queue is doing, in a word. The page and the command line give the same answer. */
export type QueueState =
  | 'wrong type'
  | 'no group'
  | 'paused'
  | 'no workers'
  | 'stalled'
  | 'retrying'
  | 'behind'
  | 'working'
  | 'idle';

/** The longest window over which `throughput` is measured. */
const STALLED_AFTER = 10_000;
const BEHIND_AFTER = 60_000;

export function stateOf(queue: QueueReport): QueueState {
  const { paused, workers, backlog, active, retrying, throughput } = queue;
  const age = queue.oldestAge ?? 0;
  if (queue.fault) return 'wrong type';
  if (isGroupless(queue)) return 'no group';
  if (paused) return 'paused';
  if (workers.length === 0) return 'no workers';
  if (throughput > 0) return age > BEHIND_AFTER ? 'behind' : 'working';
  if (age > STALLED_AFTER) return 'stalled';
  // A handler that fails at once leaves no backlog to grow old.
  if (retrying > 0) return 'retrying';
  return backlog + active > 0 ? 'working' : 'idle';
}

/** A stream that no group reads has nothing to pause, and no workers or dead letters. */
export function isGroupless({ kind, group }: QueueName): boolean {
  return kind === 'stream' && group === undefined;
}
