import { describe, expect, it } from '@jest/globals';
import { gate, range, useApps } from '../support/app.js';
import { callsOf } from '../support/commands.js';
import { useRedis } from '../support/redis.js';
import { untilStats } from '../support/stats.js';
import { until } from '../support/until.js';
import { useWorkers } from '../support/use-workers.js';

const redis = useRedis();
const start = useApps(redis);
const spawn = useWorkers(redis);

describe.each([
  { on: 'stream', target: { stream: 'work', group: 'g' }, options: { group: 'g' } },
  { on: 'job', target: { job: 'work' }, options: {} },
] as const)('many workers on one $on', ({ on, target, options }) => {
  /** Starts workers that each hold one message until the gate opens. */
  async function startBusy(count: number) {
    const app = await start();
    const { open, opened } = gate();
    const runs: number[] = [];
    const handle = (n: number) => (runs.push(n), opened);
    const send = (payloads: number[]) =>
      on === 'job' ? app.jobs.addMany('work', payloads) : app.streams.addMany('work', payloads);
    await Promise.all(range(count).map(() => app.workers.start(target, handle)));
    await send(range(count));
    await until(() => runs.length === count);
    return { app, open, runs, send };
  }

  it('do not each read all the others in every heartbeat', async () => {
    const { open } = await startBusy(300);
    const since = performance.now();
    await redis.client.config('RESETSTAT');
    await until(async () => (await callsOf(redis, 'evalsha')) > 3_000);
    const presenceChecks = await callsOf(redis, 'pubsub\\|numsub');
    const scripts = await callsOf(redis, 'evalsha');
    const searches = (performance.now() - since) / 100 + 1;
    expect(presenceChecks).toBeGreaterThan(300);
    expect(presenceChecks).toBeLessThan(scripts + 300 * searches);
    open();
  });

  it('take over from one of them that is killed, without waiting for its lease', async () => {
    const { app, open, runs, send } = await startBusy(20);
    const victim = await spawn({
      on,
      source: 'work',
      options: { ...options, lease: 600_000 },
      act: { hold: true },
    });
    await send([20]);
    await until(() => victim.runs('started').length === 1);
    await victim.kill();
    open();
    await untilStats(app, target);
    expect(runs.toSorted((a, b) => a - b)).toEqual(range(21));
  });
});

it('does not let each of many workers keep walking the jobs that all of them hold', async () => {
  const app = await start();
  const { open, opened } = gate();
  let running = 0;
  const handle = () => (running++, opened);
  const options = { concurrency: 400, lease: 6_000 };
  await Promise.all(range(30).map(() => app.workers.start({ job: 'work' }, handle, options)));
  await app.jobs.addMany('work', range(12_000));
  await until(() => running === 12_000);
  await redis.client.config('RESETSTAT');
  await until(async () => (await callsOf(redis, 'evalsha')) > 900);
  expect(await callsOf(redis, 'hkeys')).toBeLessThanOrEqual(60);
  open();
});

it('cancels 10,000 running jobs at once', async () => {
  const app = await start();
  let running = 0;
  const handle = (_, { signal }) =>
    new Promise((_, reject) => {
      running++;
      signal.addEventListener('abort', () => reject(signal.reason));
    });
  await app.workers.start({ job: 'work' }, handle, { concurrency: 10_000 });
  const added = await app.jobs.addMany('work', range(10_000));
  await until(() => running === 10_000);
  await redis.client.script('FLUSH');
  await redis.client.config('RESETSTAT');
  const answers = await Promise.all(added.map(({ id }) => app.jobs.cancel('work', id)));
  expect(answers).toEqual(Array(10_000).fill(true));
  expect(await callsOf(redis, 'eval')).toBeLessThan(20);
  await untilStats(app, { job: 'work' });
  expect(await redis.client.zcard('work:mq{work}:cancelled')).toBe(10_000);
});
