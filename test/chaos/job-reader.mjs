// Reads what Redis holds of a job queue.
import { FINAL_STATES } from './job-leftovers.mjs';
import { endingOf } from './job-queue.mjs';

const prefixOf = ({ name }) => `${name}:mq{${name}}:`;

export const isKeyOf = (job, key) => key === job.name || key.startsWith(prefixOf(job));

/** In the form that `findLeftovers` takes. It reads in steps, so as not to stall Redis itself. */
export async function readJobKeys(redis, job) {
  const keys = {};
  for (const key of (await redis.keys('*')).filter((each) => isKeyOf(job, each))) {
    const entries = (keys[key.slice(prefixOf(job).length) || 'payloads'] = {});
    const type = await redis.type(key);
    const scan = { hash: 'hscanStream', zset: 'zscanStream' }[type];
    if (!scan) entries[type] = '';
    for await (const flat of scan ? redis[scan](key, { count: 100 }) : []) {
      for (let at = 0; at < flat.length; at += 2) entries[flat[at]] = flat[at + 1];
    }
  }
  return keys;
}

export async function readEndings(jobs, job) {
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
