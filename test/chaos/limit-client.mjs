// Adds the limited jobs in bursts.
import { setTimeout as sleep } from 'node:timers/promises';
import { JobProducer, SendError } from 'nestjs-redis-mq';
import { limitedJob } from './job-queue.mjs';
import { BURST, planLimitedJob } from './limit-workload.mjs';
import { settings } from './queues.mjs';
import { payloadOf, PRODUCERS } from './workload.mjs';

/** Goes on until `isOver()`, and gives the numbers of the jobs that Redis confirmed. */
export async function addLimitedJobs(app, isOver) {
  const confirmed = [];
  async function add(n) {
    try {
      await app.get(JobProducer).add(limitedJob, payloadOf(n), { key: planLimitedJob(n).key });
      confirmed.push(n);
    } catch (error) {
      if (!(error instanceof SendError)) throw error;
    }
  }

  const adds = [];
  while (!isOver()) {
    for (let left = BURST.size; left > 0; left--)
      adds.push(add(adds.length * PRODUCERS + settings.index));
    await sleep(BURST.every);
  }
  await Promise.all(adds);
  return confirmed;
}
