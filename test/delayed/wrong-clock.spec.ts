import { setClockError } from '../support/wrong-clock.js';
import { afterEach, describe, expect, it } from '@jest/globals';
import { handler, useApps } from '../support/app.js';
import { startProxy } from '../support/proxy.js';
import { useRedis } from '../support/redis.js';
import { sources } from '../support/sources.js';
import { until } from '../support/until.js';

const FIVE_MINUTES = 300_000;

const redis = useRedis();
const start = useApps(redis);
afterEach(() => setClockError(0));

const hasExpired = ({ events }) => events.some(({ reason }) => reason === 'expired');

describe.each(sources.filter(({ target }) => target))('$title', (source) => {
  it.each([
    [0, FIVE_MINUTES],
    [-FIVE_MINUTES, 0],
  ])('runs within its ttl, sent by a clock %d ms ahead to one %d ahead', async (sender, worker) => {
    setClockError(sender);
    await source.send(await start(), 'fresh', { ttl: 60_000 });
    setClockError(worker);
    const seen: unknown[] = [];
    const app = await start({ providers: [handler(source.on(), (each) => seen.push(each))] });
    await until(() => seen.length > 0 || hasExpired(app));
    expect(seen).toEqual(['fresh']);
  });

  it('expires past its ttl, though its sender is ahead and its worker behind', async () => {
    setClockError(FIVE_MINUTES);
    await source.send(await start(), 'stale', { ttl: 1 });
    const sentBy = performance.now();
    await until(() => performance.now() > sentBy + 500);
    setClockError(-FIVE_MINUTES);
    const seen: unknown[] = [];
    const app = await start({ providers: [handler(source.on(), (each) => seen.push(each))] });
    await until(() => seen.length > 0 || hasExpired(app));
    expect(seen).toEqual([]);
  });

  it('is retried on time after the clock has stepped', async () => {
    const attempts: number[] = [];
    function handle(_, { attempt }) {
      attempts.push(attempt);
      setClockError(attempt * FIVE_MINUTES * (attempt % 2 === 0 ? 1 : -1));
      if (attempt < 4) throw new Error('Again');
    }
    const app = await start({ providers: [handler(source.on({ backoff: 5 }), handle)] });
    await source.send(app, 1);
    await until(() => attempts.length === 4);
  });
});

it('fills a batch for as long as it waits, though the clock steps back', async () => {
  const [list] = sources.filter(({ title }) => title === 'a list');
  const batches: unknown[] = [];
  const on = list!.on({ batch: { size: 10, wait: 300 } });
  const app = await start({ providers: [handler(on, (batch) => batches.push(batch))] });
  await list!.send(app, 1);
  await until(async () => (await redis.client.exists('jobs')) === 0);
  setClockError(-FIVE_MINUTES);
  await until(() => batches.length > 0);
});

it("goes by Redis's clock for a send made before Redis has ever answered", async () => {
  const proxy = await startProxy(redis);
  proxy.refuse();
  setClockError(-FIVE_MINUTES);
  const app = await start({ options: { connection: proxy.url } });
  const sending = app.lists.push('jobs', 1, { ttl: 60_000 });
  proxy.restore();
  await sending;
  setClockError(0);
  const expiresAt = Number(/"expiresAt":(\d+)/.exec((await redis.client.lpop('jobs'))!)![1]);
  expect(expiresAt).toBeGreaterThan(Date.now());
  await app.close();
  await proxy.close();
});
