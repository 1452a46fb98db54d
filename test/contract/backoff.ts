import { expect, it } from '@jest/globals';
import type { Target } from 'nestjs-redis-mq';
import { gate, handler, range, type StartApp, type TestApp } from '../support/app.js';
import { bullmqUnrecoverables } from '../support/bullmq.js';
import type { SourceUnderTest } from '../support/sources.js';
import { untilStats } from '../support/stats.js';
import { until } from '../support/until.js';

const fail = () => Promise.reject(new Error('Down'));
const retries = (app: TestApp) => app.events.filter((event) => event.type === 'retried');

/** What decides whether and when a failed message runs again. */
export function backoffContract(start: StartApp, source: SourceUnderTest, target: Target): void {
  it('does not retry what BullMQ takes for an UnrecoverableError', async () => {
    const refuse = (n) => Promise.reject(bullmqUnrecoverables[n]);
    const app = await start({ providers: [handler(source.on({ backoff: 600_000 }), refuse)] });
    await Promise.all(bullmqUnrecoverables.map((_, n) => source.send(app, n)));
    await untilStats(app, target, { dead: bullmqUnrecoverables.length });
  });

  it('waits for an async backoff, even in a shutdown', async () => {
    const { open, opened } = gate();
    let question: unknown[] | undefined;
    const backoff = async (...given) => ((question = given), await opened, 600_000);
    const app = await start({ providers: [handler(source.on({ backoff }), fail)] });
    await source.send(app, 1);
    expect(await until(() => question)).toEqual([1, new Error('Down')]);
    const observer = await start();
    const closing = app.close();
    await untilStats(observer, target, { active: 1 });
    open();
    await closing;
    await untilStats(observer, target, { retrying: 1 });
    expect(retries(app)).toMatchObject([{ delay: 600_000 }]);
  });

  it('reports a broken backoff, and retries after the default delay', async () => {
    const broken = [
      fail,
      () => JSON.parse(''),
      async () => '5',
      () => NaN,
      () => -1,
      () => Infinity,
      () => null,
    ];
    let calls = 0;
    const backoff = () => broken[calls++ % broken.length]!();
    const app = await start({ providers: [handler(source.on({ backoff }), fail)] });
    await Promise.all(range(broken.length).map((n) => source.send(app, n)));
    const firsts = () => retries(app).filter(({ attempt }) => attempt === 1);
    await until(() => firsts().length === broken.length);
    expect(firsts().filter(({ delay }) => !(delay >= 1_000 && delay <= 1_250))).toEqual([]);
    expect(app.logs).toContainEqual(expect.stringMatching(/"backoff" failed.*Down/));
  });

  if (!source.batches) return;
  it.each<[string, object, (batch, ctx) => unknown]>([
    ['throws', {}, fail],
    ['fails them by index', {}, (batch, ctx) => batch.forEach((_, n) => ctx.fail(n, new Error()))],
    ['has a schema that throws', { schema: { '~standard': { validate: fail } } }, () => {}],
  ])('asks an async backoff for each message of a batch that %s', async (_, options, handle) => {
    const backoff = () => new Promise((resolve) => setImmediate(resolve, 600_000));
    const on = source.on({ backoff, batch: { size: 3, wait: 600_000 }, ...options });
    const app = await start({ providers: [handler(on, handle)] });
    await Promise.all(range(3).map((n) => source.send(app, n)));
    await until(() => retries(app).length === 3);
    expect(retries(app).map(({ delay }) => delay)).toEqual([600_000, 600_000, 600_000]);
    await untilStats(app, target, { retrying: 3 });
  });
}
