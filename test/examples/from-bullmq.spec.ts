import { expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import {
  defineJob,
  defineList,
  JobProducer,
  ListProducer,
  OnJob,
  OnListItem,
} from 'nestjs-redis-mq';
import { useApps } from '../support/app.js';
import { useRedis } from '../support/redis.js';
import { until } from '../support/until.js';

const redis = useRedis();
const start = useApps(redis);

it('delays a job, stores it once and retries it', async () => {
  const tries: string[] = [];
  const deliver = async (to: string) => {
    if (tries.push(to) === 1) throw new Error('The mail server is busy');
  };

  interface Welcome {
    to: string;
  }
  const welcomes = defineList<Welcome>('mail:welcome');

  @Injectable()
  class Mail {
    constructor(private readonly lists: ListProducer) {}

    // Was: queue.add('welcome', { to }, { delay: 100, jobId: to, attempts: 3, backoff })
    welcome(to: string) {
      const deduplicate = { id: to, window: 3_600_000 };
      return this.lists.push(welcomes, { to }, { delay: 100, deduplicate });
    }

    // Was: the case 'welcome' in process(job), in a @Processor('mail', { concurrency: 8 })
    @OnListItem(welcomes, { concurrency: 8, attempts: 3, backoff: 200 })
    async send({ to }: Welcome) {
      await deliver(to);
    }
  }

  const { module } = await start({ providers: [Mail] });
  expect(await module.get(Mail).welcome('ada@example.com')).toBe(true);
  expect(await module.get(Mail).welcome('ada@example.com')).toBe(false);
  await until(() => tries.length === 2);
  expect(tries).toEqual(['ada@example.com', 'ada@example.com']);
});

it('runs a named job once for its id, and gives its result', async () => {
  const deliver = async (to: string) => `receipt for ${to}`;

  const welcome = defineJob<{ to: string }, string>('mail:welcome');

  @Injectable()
  class Mail {
    constructor(private readonly jobs: JobProducer) {}

    // Was: queue.add('welcome', { to }, { delay: 100, jobId: to, attempts: 3, backoff })
    add(to: string) {
      return this.jobs.add(welcome, { to }, { delay: 100, id: to });
    }

    // Was: the case 'welcome' in process(job), in a @Processor('mail', { concurrency: 8 })
    @OnJob(welcome, { concurrency: 8, attempts: 3, backoff: 200 })
    send({ to }: { to: string }) {
      return deliver(to);
    }
  }

  const { module, jobs } = await start({ providers: [Mail] });
  const adds = await Promise.all([1, 2].map(() => module.get(Mail).add('ada@example.com')));
  expect(adds.map(({ added }) => added)).toEqual([true, false]);
  expect(await jobs.result(welcome, 'ada@example.com')).toBe('receipt for ada@example.com');
});
