import type { RecentRuns } from '../engine/ledger/report.js';

/** One or two failures say nothing of a handler. */
const LEAST_FAILURES = 3;
/** After this many failures in a row, the successes before them say nothing of it either. */
const LONG_STREAK = 50;
/** The weight of a run after 15 minutes, for which a streak counts. */
const LEAST_WEIGHT = 0.5 ** 60;

/**
 * The share of a queue's recent runs that failed, over all its partitions. A streak counts in full, so that a
 * queue that seldom runs is seen to fail. It fades as the successes before it do, so time alone never raises the share.
 */
export function failureShareOf(partitions: readonly RecentRuns[]): number {
  let count = 0;
  let failedWeight = 0;
  let succeededWeight = 0;
  for (const { failed, succeeded, streak } of partitions) {
    const inARow = streak.weight < LEAST_WEIGHT ? 0 : streak.length;
    count += Math.max(Math.round(failed), inARow);
    failedWeight += Math.max(failed, inARow * streak.weight);
    if (inARow < LONG_STREAK) succeededWeight += succeeded;
  }
  if (count < LEAST_FAILURES) return 0;
  const successes = Math.round((count * succeededWeight) / failedWeight);
  return count / (count + successes);
}
