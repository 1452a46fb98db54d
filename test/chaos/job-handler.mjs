// Runs jobs, and appends a line of JSON to their journal when a run starts and when it returns.
import { randomUUID } from 'node:crypto';
import { appendFileSync, openSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { digestOf } from './job-queue.mjs';
import { planJob } from './job-workload.mjs';
import { settings } from './queues.mjs';
import { numberOf, payloadOf } from './workload.mjs';

const journal = openSync(settings.jobJournal, 'a');
const note = (entry) => appendFileSync(journal, `${JSON.stringify(entry)}\n`);

export async function runJob(payload, { attempt, lastProgress, progress, signal }) {
  const n = numberOf(payload);
  const { duration, steps, failures, dies, resultSize } = planJob(settings.seed, n);
  note({ n, event: 'started' });
  if (payload !== payloadOf(n, settings.hasMixedSizes)) throw new Error(`${n} arrived damaged`);
  if (lastProgress && lastProgress.n !== n) throw new Error(`${n} has another job's progress`);

  for (let step = (lastProgress?.step ?? 0) + 1; step <= steps; step++) await progress({ n, step });
  await sleep(duration, undefined, { signal });
  if (dies || attempt <= failures) throw new Error(`${n} was made to fail`);

  // No two runs return the same, so a result shows which of them was stored.
  const result = resultSize > 0 ? `${n} `.padEnd(resultSize, randomUUID()) : undefined;
  note({ n, event: 'returned', result: digestOf(result) });
  return result;
}
