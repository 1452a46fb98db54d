import { expect, it } from '@jest/globals';
import { useApps } from '../support/app.js';
import { useRedis } from '../support/redis.js';

const start = useApps(useRedis());

const METHODS = {
  streams: 'add addMany',
  lists: 'push pushMany',
  channels: 'publish',
  delayed: 'schedule scheduleMany cancel',
  jobs: 'add addMany get list result cancel',
  scheduler: 'set get list remove trigger',
  workers: 'start',
  admin: `stats inspect cancel busiestKeys schedules trigger clear remove pause resume deadLetterCauses deadLetters
    countDeadLetters redrive purge peek browse range createGroup rewindGroup destroyGroup consumers createConsumer
    deleteConsumer`,
};

it('rejects bad arguments, and never throws past a catch', async () => {
  const app = await start();
  for (const [provider, methods] of Object.entries(METHODS)) {
    for (const method of methods.split(/\s+/)) {
      const call = app[provider][method]({ job: NaN }, NaN, NaN);
      expect([method, await call.then(String, () => 'rejected')]).toEqual([method, 'rejected']);
    }
  }
});
