import { expect, it } from '@jest/globals';
import { PostponeError, type Target } from 'nestjs-redis-mq';
import { handler, range, type StartApp } from '../support/app.js';
import type { SourceUnderTest } from '../support/sources.js';
import { untilStats } from '../support/stats.js';
import { until } from '../support/until.js';

/** Rate limits, postponing and pausing. */
export function throttlingContract(start: StartApp, source: SourceUnderTest, target: Target): void {
  it('shares one rate limit among workers', async () => {
    let started = 0;
    const options = { concurrency: 2, rateLimit: { max: 3, per: 600_000 } };
    const [app] = await Promise.all(
      range(2).map(() => start({ providers: [handler(source.on(options), () => started++)] })),
    );
    await Promise.all(range(20).map((n) => source.send(app!, n)));
    // Each worker ends up with a message in hand for each slot, and no permit to start it. A job is not fetched without one.
    await untilStats(app!, target, 'job' in target ? { waiting: 17 } : { waiting: 13, active: 4 });
    expect(started).toBe(3);
  });

  it('goes on when the window of the rate limit has passed', async () => {
    const starts: number[] = [];
    const options = { concurrency: 5, rateLimit: { max: 2, per: 50 } };
    const app = await start({
      providers: [handler(source.on(options), () => starts.push(Date.now()))],
    });
    const before = Date.now();
    await Promise.all(range(6).map((n) => source.send(app, n)));
    await untilStats(app, target);
    expect(starts[5]! - before).toBeGreaterThanOrEqual(100);
  });

  it('postpones without spending an attempt', async () => {
    const attempts: number[] = [];
    const handle = (_, ctx) => {
      if (attempts.push(ctx.attempt) < 3) throw new PostponeError(5);
    };
    const app = await start({ providers: [handler(source.on({ attempts: 1 }), handle)] });
    await source.send(app, 1);
    await until(() => attempts.length === 3);
    await untilStats(app, target);
    expect(attempts).toEqual([1, 1, 1]);
  });

  it('starts nothing while paused, and goes on when resumed', async () => {
    const admin = await start();
    await source.send(admin, 1);
    await admin.admin.pause(target);
    const seen: number[] = [];
    await start({ providers: [handler(source.on(), (n) => seen.push(n))] });
    await source.send(admin, 2);
    await untilStats(admin, target, { waiting: 2 });
    expect(seen).toEqual([]);
    await admin.admin.resume(target);
    await until(() => seen.length === 2);
  });
}
