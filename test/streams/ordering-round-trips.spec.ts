import { execFileSync } from 'node:child_process';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { afterEach, expect, it } from '@jest/globals';
import { OnJob, OnStreamMessage } from 'nestjs-redis-mq';
import { gate, handler, range, useApps } from '../support/app.js';
import { type Proxy, startProxy } from '../support/proxy.js';
import { useRedis } from '../support/redis.js';
import { untilStats } from '../support/stats.js';
import { until } from '../support/until.js';

const redis = useRedis();
const start = useApps(redis);
const target = { stream: 'accounts', group: 'g' };
let proxy: Proxy;
afterEach(() => proxy.close());

async function startOrdered(options: object, handle: (n: number, ctx: any) => unknown) {
  const on = OnStreamMessage('accounts', { group: 'g', ordered: true, ...options });
  return start({ options: { connection: proxy.url }, providers: [handler(on, handle)] });
}

/** Runs a command to its end before it returns, so that a handler or a key function can win a race. */
function commandNow(...args: string[]) {
  const code = `const redis = new (require('ioredis').Redis)(process.argv[1]);
    redis.call(...process.argv.slice(2)).finally(() => redis.disconnect());`;
  execFileSync(process.execPath, ['--eval', code, redis.url, ...args]);
}

it('acknowledges a message and takes the next of its key in one call', async () => {
  proxy = await startProxy(redis);
  await (await start()).streams.addMany('accounts', range(1_000), { key: 'a' });
  const requests: number[] = [];
  const app = await startOrdered({}, () => void requests.push(proxy.traffic().requests));
  await untilStats(app, target);
  const steps = requests.slice(1).map((count, n) => count - requests[n]!);
  expect(steps.sort((a, b) => a - b)[500]).toBe(1);
});

it('runs each message once and in order when the reply to such a call is lost', async () => {
  proxy = await startProxy(redis);
  const ids = await (await start()).streams.addMany('accounts', range(30), { key: 'a' });
  const runs: [number, number][] = [];
  const losses: Promise<void>[] = [];
  const app = await startOrdered({}, (n, ctx) => {
    runs.push([n, ctx.attempt]);
    if (n % 10 === 5) losses.push(proxy.swallow({ request: `["${ids[n]}"]` }));
  });
  await untilStats(app, target);
  await Promise.all(losses);
  expect(runs).toEqual(range(30).map((n) => [n, 1]));
  expect(await redis.client.hget('accounts:mq{accounts}:group:g:state', 'handled')).toBe('30');
});

it('runs the first of each key when the reply that hands them over is lost', async () => {
  proxy = await startProxy(redis);
  const lost = proxy.swallow({ request: 'lane-0' });
  await (await start()).streams.addMany('accounts', range(20));
  const runs: number[] = [];
  const options = { concurrency: 20, key: (n: number) => `lane-${n}` };
  const app = await startOrdered(options, (n) => void runs.push(n));
  await lost;
  await untilStats(app, target);
  expect(runs).toEqual(range(20));
});

it.each([5, 40])(
  'leaves out an entry deleted while the keys of %d are worked out',
  async (count) => {
    proxy = await startProxy(redis);
    const ids = await (await start()).streams.addMany('accounts', range(count));
    const lanes = new Map<number, number[]>();
    const key = (n: number) => {
      if (n === 1) {
        commandNow('xdel', 'accounts', ids[2]!);
        commandNow('xadd', 'accounts', '*', 'mq1:json', '100');
      }
      return n % 2;
    };
    const app = await startOrdered({ concurrency: 4, key }, async (n) => {
      await nextTurn();
      lanes.set(n % 2, [...(lanes.get(n % 2) ?? []), n]);
    });
    await until(() => [...lanes.values()].flat().length === count);
    await untilStats(app, target);
    expect(lanes.get(0)).toEqual([...range(count).filter((n) => n % 2 === 0 && n !== 2), 100]);
  },
);

it('hands nothing over once the queue is paused', async () => {
  proxy = await startProxy(redis);
  await (await start()).streams.addMany('accounts', range(3));
  const runs: number[] = [];
  const key = (n: number) => {
    if (n === 0) commandNow('hset', 'accounts:mq{accounts}:group:g:state', 'paused', '1');
    return n;
  };
  const app = await startOrdered({ concurrency: 3, key }, (n) => void runs.push(n));
  await until(async () => (await redis.client.zcard('accounts:mq{accounts}:group:g:due')) === 3);
  expect(runs).toEqual([]);
  await app.admin.resume(target);
  await until(() => runs.length === 3);
});

it('makes no fetch for a limited job before the last one is acknowledged', async () => {
  proxy = await startProxy(redis);
  await (await start()).jobs.addMany('exports', range(300), { key: 'a' });
  await redis.client.config('RESETSTAT');
  const { open, opened } = gate();
  const on = OnJob('exports', { concurrency: 5, perKey: { concurrency: 1 } });
  await start({ providers: [handler(on, (n) => nextTurn().then(() => n === 299 && open()))] });
  await opened;
  const [, calls] = /evalsha:calls=(\d+)/.exec(await redis.client.info('commandstats'))!;
  expect(Number(calls) / 300).toBeLessThan(2.5);
});
