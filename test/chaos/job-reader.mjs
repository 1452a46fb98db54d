// Reads what Redis holds of the job queue.
import { FINAL_STATES } from './job-leftovers.mjs';
import { endingOf, job } from './job-queue.mjs';

const OWN_KEYS = `${job.name}:mq{${job.name}}:`;

export const isJobKey = (key) => key === job.name || key.startsWith(OWN_KEYS);

/** In the form that `findLeftovers` takes. It reads in steps, so as not to stall Redis itself. */
export async function readJobKeys(redis) {
  const keys = {};
  for (const key of (await redis.keys('*')).filter(isJobKey)) {
    const entries = (keys[key.slice(OWN_KEYS.length) || 'payloads'] = {});
    const type = await redis.type(key);
    const scan = { hash: 'hscanStream', zset: 'zscanStream' }[type];
    if (!scan) entries[type] = '';
    for await (const flat of scan ? redis[scan](key, { count: 100 }) : []) {
      for (let at = 0; at < flat.length; at += 2) entries[flat[at]] = flat[at + 1];
    }
  }
  return keys;
}

export async function readEndings(jobs) {
  const endings = [];
  for (const state of FINAL_STATES) {
    let cursor;
    do {
      const page = await jobs.list(job, { state, limit: 250, cursor });
      endings.push(...page.jobs.map(endingOf));
      cursor = page.cursor;
    } while (cursor);
  }
  return endings;
}
