import { describe, expect, it } from '@jest/globals';
import fc from 'fast-check';
import { RedisMqTestKit } from 'nestjs-redis-mq/testing';
import { type TestApp, useApps, useAppsOf } from '../support/app.js';
import { scenarios, type Step } from '../support/job-model/steps.js';
import { JobTrial } from '../support/job-model/trial.js';
import { type TestRedis, useRedis } from '../support/redis.js';
import { findStateFaults } from '../support/stored-state/index.js';

const settings = {
  seed: Number(process.env.MODEL_SEED ?? 2),
  numRuns: Number(process.env.MODEL_RUNS ?? 60),
  includeErrorInReport: true,
};
const timeout = settings.numRuns * 2_000;

async function follow(steps: Step[], app: TestApp, redis?: TestRedis): Promise<void> {
  const trial = new JobTrial(app);
  try {
    for (const step of steps) {
      if (Array.isArray(step)) await trial.call(step);
      else if (step === 'start') await trial.start();
      else if (step === 'flush scripts') await redis?.client.script('FLUSH');
      else await trial.end(step.end, step.how);
      await trial.compare();
      if (redis) expect(await findStateFaults(redis.client)).toEqual([]);
    }
  } finally {
    await trial.close();
    await redis?.client.flushall();
  }
}

const check = (app: TestApp, redis?: TestRedis) =>
  fc.assert(
    fc.asyncProperty(scenarios, (steps) => follow(steps, app, redis)),
    settings,
  );

describe('on Redis', () => {
  const redis = useRedis();
  const start = useApps(redis);
  it('random job calls go as in the model', async () => check(await start(), redis), timeout);
});

describe('on the testing kit', () => {
  const start = useAppsOf((options) => new RedisMqTestKit().forRoot(options));
  it('random job calls go as in the model', async () => check(await start()), timeout);
});
