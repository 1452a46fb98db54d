// The job queue with limits, and its jobs. All that there is to one follows from its number.
import { PRODUCERS } from './workload.mjs';

/** One worker cannot reach the global limit alone. The lease is short, so that faults outlast it. */
export const LIMITS = {
  concurrency: 4,
  globalConcurrency: 6,
  perKey: { concurrency: 2, rateLimit: { max: 10, per: 500 } },
  lease: 2_000,
};

/** Each producer adds `size` jobs at once, `every` so many ms: enough to queue, and few enough to drain. */
export const BURST = { size: 30, every: 2_000 };

/** One key has quick jobs, which meet its rate limit. The slow ones of the others fill the slots. */
export function planLimitedJob(n) {
  const turn = Math.floor(n / PRODUCERS);
  const failures = n % 11 === 0 ? 1 : 0;
  if (turn % 5 < 2) return { key: 'quick', duration: 5, failures };
  // A few outlast the lease, so that a worker that is cut off has something to abort.
  const duration = n % 47 === 0 && !failures ? LIMITS.lease * 1.25 : 100;
  return { key: `slow-${turn % 4}`, duration, failures };
}
