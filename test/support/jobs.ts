import { expect } from '@jest/globals';
import { type JobState, OnJob } from 'nestjs-redis-mq';
import { gate, handler, type TestApp } from './app.js';
import { until } from './until.js';

/** The set-up of an app that runs the jobs named `work`. */
export function working(handle: (payload: any, ctx: any) => unknown, options?: object) {
  return { providers: [handler(OnJob('work', options), handle)] };
}

export function untilState(app: TestApp, id: string, state: JobState) {
  return until(async () => {
    const job = await app.jobs.get('work', id);
    expect(job?.state).toBe(state);
    return job;
  });
}

/** The payloads of all the jobs in one state, read two at a time. */
export async function payloadsIn(app: TestApp, state: JobState, limit = 2) {
  const payloads: unknown[] = [];
  let cursor: string | undefined;
  do {
    const page = await app.jobs.list('work', { state, limit, cursor });
    payloads.push(...page.jobs.map((job) => job.payload));
    cursor = page.cursor;
  } while (cursor);
  return payloads;
}

/** A handler whose runs the test ends, one by one. */
export function steered() {
  const runs: { payload: any; ctx: any; end(outcome?: unknown): void }[] = [];
  async function handle(payload, ctx) {
    const { open, opened } = gate();
    let outcome: unknown;
    runs.push({ payload, ctx, end: (given) => ((outcome = given), open()) });
    await opened;
    if (outcome instanceof Error) throw outcome;
    return outcome;
  }
  const run = (index: number) => until(() => runs[index]);
  return { handle, runs, run };
}
