// Drives a released build through every state on a private Redis, and saves what it stored:
//   npx tsx --tsconfig test/tsconfig.json test/format/record.ts <commit> <queues or jobs>
// It takes a minute or two. Users have this in their Redis, so a failing test is no reason to record
// again. A recording has new times and ids, which the specs spell out. version-1.json is the queues of cc50ea2.
import './recording/neutral-host.mjs';
import { deepStrictEqual, doesNotMatch } from 'node:assert';
import { writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { Redis } from 'ioredis';
import { format, resolveConfig } from 'prettier';
import { startRedis } from '../../scripts/redis-server.mjs';
import { dump, type Dump } from '../support/dump.js';
import { load } from '../support/load-dump.js';
import { recordDelayedIds } from './recording/delayed-ids.js';
import { recordEveryState } from './recording/every-state.js';
import * as features from './recording/features.js';
import * as jobs from './recording/jobs.js';
import * as schedules from './recording/schedules.js';
import { COMMIT, delayed, group, list, mq, SOON, Stage } from './recording/stage.js';
import { recordStranded } from './recording/stranded.js';
import { recordTransport } from './recording/transport.js';

const PART = process.argv[3] as 'queues' | 'jobs';
const FILE = fileURLToPath(new URL(`${COMMIT}-${PART}.json`, import.meta.url));
// The lease is short so that a takeover which waits for it keeps the spec quick.
const ORDERED = { ordered: true, lease: 2_000 };

async function recordQueues(url: string, client: Redis) {
  const stage = new Stage({ connection: url });
  await recordEveryState(stage, group('orders'));
  await recordEveryState(stage, group('movements', ORDERED));
  await recordEveryState(stage, group(mq.defineStream('scans', { partitions: 2 }), ORDERED));
  await recordEveryState(stage, list('{shop}mails'));
  await recordEveryState(stage, delayed('deadlines'));
  await recordDelayedIds(stage, client);
  await features.recordAtMostOnce(stage);
  await features.recordPayloads(stage);
  await features.recordFlowControl(stage);
  await features.recordRetention(stage);
  await features.recordNames(new Stage({ connection: url, prefix: 'app:', retention: false }));
  await recordTransport(stage);
  // From here on, no time in the dump is about to pass.
  await sleep(SOON);
}

async function recordJobs(url: string, client: Redis) {
  const stage = new Stage({ connection: url });
  await recordStranded(stage, client);
  await jobs.recordEveryJobState(stage, client);
  await jobs.recordLimits(stage, client);
  await jobs.recordPausedQueue(stage);
  await schedules.recordSetSchedules(stage);
  await schedules.recordDeclaredSchedules(stage);
}

/** The spec proves nothing unless loading gives back what was stored. */
async function checkLoading(client: Redis, keys: Dump) {
  const timeless = (all: Dump) => Object.entries(all).map(([key, { ttl, ...rest }]) => [key, rest]);
  await client.flushall();
  await load(client, keys);
  deepStrictEqual(timeless(await dump(client)), timeless(keys));
}

const server = await startRedis();
const client = new Redis(server.url);
const record = { queues: recordQueues, jobs: recordJobs }[PART];
await record(server.url, client);
const keys = await dump(client);
doesNotMatch(JSON.stringify(keys), /file:/, 'A stack has a path of this machine.');
await checkLoading(client, keys);
const style = { ...(await resolveConfig(FILE)), filepath: FILE };
writeFileSync(FILE, await format(JSON.stringify(keys), style));
console.log(`Recorded at ${Date.now()}.`);
client.disconnect();
await server.stop();
