import { expect, it } from '@jest/globals';
import { OnJob, OnListItem, type Target } from 'nestjs-redis-mq';
import { handler, range, type StartApp } from '../support/app.js';
import { steered } from '../support/jobs.js';
import type { SourceUnderTest } from '../support/sources.js';
import { untilStats } from '../support/stats.js';
import { until } from '../support/until.js';

const pool = 'media';
const options = { pools: { media: { concurrency: 3 } }, shutdownTimeout: 200 };

/** Handlers that share slots. */
export function poolContract(start: StartApp, source: SourceUnderTest, target: Target): void {
  it('shares the slots of a pool, and starves none of its handlers', async () => {
    const seen: string[] = [];
    let running = 0;
    let most = 0;
    async function handle(name: string) {
      seen.push(name);
      most = Math.max(most, ++running);
      await new Promise((resolve) => setTimeout(resolve, 2));
      running--;
    }
    const sender = await start();
    await Promise.all(range(60).map(() => source.send(sender, 'own')));
    await sender.jobs.addMany('thumbs', Array(60).fill('job'));
    await sender.lists.pushMany('clips', Array(60).fill('list'));
    const decorators = [
      source.on({ pool }),
      OnJob('thumbs', { pool }),
      OnListItem('clips', { pool }),
    ];
    await start({ options, providers: decorators.map((each) => handler(each, handle)) });
    await until(() => seen.length === 180);
    expect(most).toBe(3);
    for (const name of ['own', 'job', 'list']) expect(seen.indexOf(name)).toBeLessThan(30);
  });

  it('takes the whole pool when alone, and follows its size and its pause', async () => {
    const { handle, run } = steered();
    const app = await start({ options, providers: [handler(source.on({ pool }), handle)] });
    await Promise.all(range(6).map((n) => source.send(app, n)));
    await run(2);
    await untilStats(app, target, { waiting: 3, active: 3 });
    app.workers.pool(pool).setConcurrency(4);
    await run(3);
    app.workers.pool(pool).pause();
    for (const n of range(4)) (await run(n)).end();
    await untilStats(app, target, { waiting: 2 });
    app.workers.pool(pool).resume();
    await run(5);
  });

  it('keeps no slot of its pool while it waits for its rate limit', async () => {
    const seen: unknown[] = [];
    const handle = (payload) => void seen.push(payload);
    const limited = source.on({ pool, rateLimit: { max: 1, per: 600_000 } });
    const providers = [handler(limited, handle), handler(OnListItem('clips', { pool }), handle)];
    const app = await start({ options, providers });
    await Promise.all(range(10).map(() => source.send(app, 'limited')));
    await until(() => seen.length === 1);
    await app.lists.pushMany('clips', range(20));
    await until(() => seen.length === 21);
  });

  it('refuses a pool that the module lacks', async () => {
    const providers = [handler(source.on({ pool: 'medai' }), () => {})];
    await expect(start({ options, providers })).rejects.toThrow('has no "medai". There are: media');
  });
}
