// Runs the limited jobs, and appends a line of JSON to their journal when a run starts and stops.
import { randomUUID } from 'node:crypto';
import { appendFileSync, openSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { planLimitedJob } from './limit-workload.mjs';
import { settings } from './queues.mjs';
import { numberOf } from './workload.mjs';

const journal = openSync(settings.limitJournal, 'a');
const note = (entry) =>
  appendFileSync(journal, `${JSON.stringify({ ...entry, pid: process.pid, at: Date.now() })}\n`);

export async function runLimitedJob(payload, { attempt, signal }) {
  const n = numberOf(payload);
  const { key, duration, failures } = planLimitedJob(n);
  const run = randomUUID();
  signal.throwIfAborted();
  note({ event: 'started', run, n, key });

  const noteAbort = () => note({ event: 'aborted', run });
  signal.addEventListener('abort', noteAbort);
  await sleep(duration, undefined, { signal });
  signal.removeEventListener('abort', noteAbort);

  const fails = attempt <= failures;
  note({ event: fails ? 'threw' : 'returned', run });
  if (fails) throw new Error(`${n} was made to fail`);
}
