import type { QueueStats } from './queue.js';

/** A worker that Redis knows of. */
export interface WorkerInfo {
  /** Host, process id and a random part. */
  name: string;
  handler: string;
  /** Milliseconds since its last heartbeat. */
  silentFor: number;
}

/** How the runs of a ledger have ended of late. A run's weight starts at 1 and halves every 15 seconds. */
export interface RecentRuns {
  /** The sums of their weights. */
  failed: number;
  succeeded: number;
  /** The count of failures since the last success, and the weight of the last of them. */
  streak: { length: number; weight: number };
}

/** All that a ledger tells of its queue, as lua/report.lua gives it. */
export interface LedgerReport extends QueueStats {
  /** Redis's time. */
  now: number;
  /** How many of those counted as waiting are not yet due. */
  notYetDue: number;
  oldestAge?: number;
  delayedSends: number;
  /** Of the delayed sends, those that are due, and for how long the first has been. */
  dueSends: { count: number; age: number };
  /** The live ones, by name. */
  workers: Record<string, WorkerInfo>;
  /** Whether it has readers that need not send heartbeats. */
  hasOtherReaders?: boolean;
  recent: RecentRuns;
  /** The ledger's `state` hash. */
  state: Partial<Record<string, string>>;
  /** Where handled messages stay in the key: how many it has in all, and whether anything trims it or ever has. */
  entries?: { length: number; isTrimmed: boolean };
  /** Set if some waiting messages must be counted in steps: what `Structure.countUnread` needs for that. */
  uncounted?: unknown;
}
