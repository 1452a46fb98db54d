import type { QueueTotals, WorkerInfo } from '../engine/ledger/inspector.js';
import type { QueueAddress } from '../engine/ledger/queue.js';
import type { ScheduleSummary } from '../queues/schedule/redis-schedule-store.js';

/** What is known of one queue. For a partitioned stream, all its partitions together. */
export interface QueueFacts {
  kind: QueueAddress['kind'];
  name: string;
  /** Set only for a stream that a group reads. */
  group?: string;
  /** Messages that are due and that no worker has yet. A group's are counted, since `lag` is wrong after a restart. */
  backlog: number;
  /** Milliseconds that the oldest of them has waited. `null` if none, or for bare list items, which carry no time. */
  oldestAge: number | null;
  /** Held by a worker: running or prefetched. */
  active: number;
  retrying: number;
  /** Not yet due. The groups of a stream all show its delayed sends. */
  scheduled: number;
  /** Those of the delayed sends that are due and that no process has moved yet, and the ms since the first was. */
  dueSends: { count: number; age: number };
  dead: number;
  paused: boolean;
  /** Those with a heartbeat in the last five seconds. */
  workers: WorkerInfo[];
  /** Messages handled a second, over the last five to ten seconds. */
  throughput: number;
  /** Failed runs a second, over the same time. */
  failureRate: number;
  /** The share of its recent runs that failed, from 0 to 1. It is 0 with fewer than three failures. */
  failureShare: number;
  /** The handler that joined it last. */
  lastHandler?: string;
  /** Whether a group has consumers, or a stream has broadcast readers. Those of other programs are no `workers`. */
  hasOtherReaders: boolean;
  totals: QueueTotals;
  /** In `queues()`, why its key cannot be used as this kind of queue. Only `dead` is then counted. */
  fault?: string;
  /** For a stream: its entries, history included, and whether anything trims it or ever has. */
  stream?: { length: number; partitions: number; isTrimmed: boolean };
  /** For a job that has schedules. */
  schedules?: ScheduleSummary;
}
