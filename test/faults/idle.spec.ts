import { afterEach, describe, expect, it } from '@jest/globals';
import {
  OnDeadLetter,
  OnDelayedMessage,
  OnStreamMessage,
  UnrecoverableError,
} from 'nestjs-redis-mq';
import { handler, range, useApps } from '../support/app.js';
import { useRedis } from '../support/redis.js';
import { sources } from '../support/sources.js';
import { untilStats } from '../support/stats.js';
import { until } from '../support/until.js';
import { startWorker, type Worker } from '../support/worker.js';

const redis = useRedis();
const start = useApps(redis);
const workers: Worker[] = [];
afterEach(() => Promise.all(workers.splice(0).map((worker) => worker.kill())));

const info = async (field: string, section = 'all') =>
  Number(new RegExp(`${field}(\\d+)`).exec(await redis.client.info(section))?.[1] ?? 0);

/** How much a counter of INFO grows in a second, over `span` ms. */
async function rateOf(field: string, span: number): Promise<number> {
  const [before, since] = [await info(field), performance.now()];
  await until(() => performance.now() > since + span);
  return (((await info(field)) - before) * 1_000) / (performance.now() - since);
}

/** Resting workers run no script. */
const untilResting = () => until(async () => (await rateOf('cmdstat_evalsha:calls=', 1_200)) === 0);

const KINDS = {
  group: (name: string) => [{ stream: name, group: 'g' }, {}],
  broadcast: (name: string) => [{ stream: name }, { broadcast: true }],
  delayed: (name: string) => [{ delayed: name }, {}],
  job: (name: string) => [{ job: name }, {}],
};

it.each(Object.keys(KINDS))(
  '200 idle %s handlers cost a few connections and commands',
  async (kind) => {
    const others = await info('connected_clients:');
    const app = await start();
    const names = range(200).map((n) => `queue-${n}`);
    // With something in each, which is the dearer case.
    await Promise.all(
      names.map(async (name) => {
        if (kind === 'delayed') await app.delayed.schedule(name, 0, { delay: 600_000 });
        else if (kind === 'job') await app.scheduler.set(name, 'a', { cron: '0 0 1 1 *' });
        else await app.streams.add(name, 0);
      }),
    );
    const seen: unknown[] = [];
    for (const name of names) {
      const [target, options] = KINDS[kind](name);
      await app.workers.start(target, (payload) => void seen.push(payload), options);
    }
    await until(async () => (await rateOf('total_commands_processed:', 4_000)) <= 160, {
      timeout: 40_000,
    });
    expect((await info('connected_clients:')) - others).toBeLessThanOrEqual(3);

    const send =
      {
        delayed: (name) => app.delayed.schedule(name, name, { delay: 0 }),
        job: (name) => app.jobs.add(name, name),
      }[kind] ?? ((name) => app.streams.add(name, name));
    for (const name of names.slice(0, 20)) {
      await send(name);
      await until(() => seen.includes(name));
    }
    expect(app.logs).toEqual([]);
  },
  90_000,
);

describe.each(sources.filter(({ target }) => target))('at rest, $title', (source) => {
  const target = source.target!;

  it('shows as a worker, and follows a redrive, a pause and a flush', async () => {
    const seen: unknown[] = [];
    const handle = (n) => {
      if (seen.push(n) === 1) throw new UnrecoverableError('No');
    };
    const [app, api] = [await start({ providers: [handler(source.on(), handle)] }), await start()];
    await source.send(api, 1);
    await untilStats(api, target, { dead: 1 });
    await untilResting();
    expect((await api.admin.inspect(target)).workers).toHaveLength(1);
    await api.admin.pause(target);
    await api.admin.redrive(target);
    await untilResting();
    expect(seen).toEqual([1]);
    await api.admin.resume(target);
    await until(() => seen.length === 2);

    await untilResting();
    await redis.client.flushall();
    await until(async () => (await api.admin.inspect(target)).workers.length === 1);
    expect(app.events.filter(({ type }) => type === 'fault')).toEqual([]);
  });
});

describe.each([
  ['this release', false],
  ['the last release', 'a742f14'],
] as const)('beside a worker of %s', (_, released) => {
  it.each(sources.filter(({ title }) => /^a (stream group|list|delayed set)$/.test(title)))(
    'a resting worker takes over from it when it is killed, for $title',
    async (source) => {
      const [on] = Object.keys(source.target!) as ['stream'];
      const options = on === 'stream' ? { group: 'workers' } : {};
      const handlers = [{ on, source: 'jobs', options, act: { hold: true } }];
      const worker = await startWorker({ options: { connection: redis.url }, handlers, released });
      workers.push(worker);
      const seen: unknown[] = [];
      // With a lease this long, only presence can end the wait.
      const app = await start({
        providers: [handler(source.on({ lease: 600_000 }), (n) => void seen.push(n))],
      });
      await untilResting();
      let count = 0;
      await until(
        async () => (await source.send(app, count++), worker.runs('started').length > 0),
        {
          interval: 100,
        },
      );
      await worker.kill();
      await until(() => new Set(seen).size === count);
    },
  );
});

it('finds at rest what another program does with no word', async () => {
  const seen: unknown[] = [];
  const note = (payload) => void seen.push(payload);
  const app = await start({
    providers: [
      ...['empty', 'millis', 'seconds'].map((name) =>
        handler(OnDelayedMessage(name, { name }), note),
      ),
      handler(OnStreamMessage('orders', { group: 'g' }), note),
    ],
  });
  await redis.client.zadd('millis', 4e12, 'far');
  await redis.client.zadd('seconds', 4e9, 'far');
  await app.streams.add('orders', 'entry');
  await until(() => seen.length === 1);
  await untilResting();
  for (const name of ['empty', 'millis', 'seconds'])
    await redis.client.zadd(name, Date.now(), name);
  await redis.client.xgroup('SETID', 'orders', 'g', '0');
  await until(() => seen.length === 5);
});

it('rests on while Redis is full', async () => {
  await start({ providers: [handler(OnStreamMessage('orders', { group: 'g' }), () => {})] });
  await untilResting();
  await redis.client.config('SET', 'maxmemory', 1);
  try {
    const [renewals, rounds] = [
      await info('cmdstat_hset:calls='),
      await info('cmdstat_time:calls='),
    ];
    await until(async () => (await info('cmdstat_hset:calls=')) >= renewals + 2);
    expect(await info('cmdstat_time:calls=')).toBe(rounds);
  } finally {
    await redis.client.config('SET', 'maxmemory', 0);
  }
});

it('wakes a dead-letter handler', async () => {
  const letters: unknown[] = [];
  const app = await start({
    providers: [
      handler(OnDeadLetter({ list: 'jobs' }), ({ payload }) => void letters.push(payload)),
    ],
  });
  await app.workers.start({ list: 'jobs' }, () => Promise.reject(new UnrecoverableError('No')));
  for (const n of range(2)) {
    await untilResting();
    await app.lists.push('jobs', n);
    await until(() => letters.includes(n));
  }
});
