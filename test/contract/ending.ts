import { expect, it } from '@jest/globals';
import { OnDeadLetter, type Target, UnrecoverableError } from 'nestjs-redis-mq';
import { z } from 'zod';
import { handler, range, type StartApp } from '../support/app.js';
import { steered } from '../support/jobs.js';
import type { SourceUnderTest } from '../support/sources.js';
import { untilStats } from '../support/stats.js';
import { until } from '../support/until.js';

const fail = () => Promise.reject(new UnrecoverableError('Declined'));

/** Dead-letter handlers, clearing and removing. */
export function endingContract(start: StartApp, source: SourceUnderTest, target: Target): void {
  const onLetter = (handle: (letter: any, ctx: any) => unknown, options?: object) =>
    handler(OnDeadLetter(target, { name: 'refunds', ...options }), handle);

  it('hands each dead letter to a handler that comes later, once, whatever its cause', async () => {
    const on = source.on({ attempts: 1, timeout: 20, schema: z.string() });
    const handle = (payload) => (payload === 'throws' ? fail() : new Promise(() => {}));
    const small = await start({
      providers: [handler(on, handle)],
      options: { maxMessageSize: 200 },
    });
    const app = await start();
    await source.send(app, 'throws', { headers: { trace: 't' }, ttl: 600_000 });
    for (const payload of ['hangs', 7, 'x'.repeat(300)]) await source.send(app, payload);
    await untilStats(app, target, { dead: 4 });
    await small.close();

    const seen: any[] = [];
    const setup = () => ({
      providers: [onLetter((letter, ctx) => void seen.push({ letter, ctx }))],
      options: { maxMessageSize: 200 },
    });
    await (await Promise.all([start(setup()), until(() => seen.length === 4)]))[0].close();
    const letters = await app.admin.deadLetters(target);
    expect(seen.map(({ letter }) => letter)).toEqual(expect.arrayContaining(letters));
    const { letter, ctx } = seen.find((each) => each.letter.payload === 'throws');
    expect([letter.error, ctx.id, ctx.headers]).toEqual(['Declined', letter.id, { trace: 't' }]);

    await start({ providers: [...setup().providers, handler(source.on(), fail)] });
    await source.send(app, 'next');
    await until(() => seen.length > 4);
    expect(seen.slice(4)).toMatchObject([{ letter: { payload: 'next' } }]);
    await untilStats(app, target, { dead: 5 });
  });

  it('retries a dead-letter handler by its own options, and gives up without a loop', async () => {
    const attempts: number[] = [];
    const keys = new Set<string>();
    function refund(_, { attempt, idempotencyKey }) {
      attempts.push(attempt);
      keys.add(idempotencyKey);
      throw new Error('The bank is down');
    }
    const app = await start({
      providers: [handler(source.on(), fail), onLetter(refund, { attempts: 2, backoff: 0 })],
    });
    const gaveUp = () =>
      app.events.filter(
        (event: any) => event.type === 'dead-lettered' && event.handler === 'refunds',
      );
    await source.send(app, 1);
    await until(() => gaveUp().length === 1);
    await app.admin.redrive(target);
    await until(() => gaveUp().length === 2);
    expect([attempts, keys.size]).toEqual([[1, 2, 1, 2], 2]);
    await untilStats(app, target, { dead: 1 });
  });

  it('discards no dead letter before its handler has had it', async () => {
    const seen: unknown[] = [];
    const setup = () => ({ providers: [onLetter(({ payload }) => void seen.push(payload))] });
    await (await start(setup())).close();
    const on = source.on({ deadLetterRetention: { maxLength: 0 }, lease: 400 });
    const app = await start({ providers: [handler(on, fail)] });
    for (const n of range(3)) await source.send(app, n);
    await until(() => app.events.filter(({ type }) => type === 'dead-lettered').length === 3);
    await start(setup());
    await until(() => seen.length === 3);
    await untilStats(app, target);
  });

  it('clears what waits, and leaves what runs or is dead', async () => {
    const { handle, run, runs } = steered();
    const app = await start({ providers: [handler(source.on({ backoff: 600_000 }), handle)] });
    for (const [n, outcome] of [
      new UnrecoverableError('No'),
      new Error('Later'),
      'runs on',
    ].entries()) {
      await source.send(app, n);
      if (outcome instanceof Error) (await run(n)).end(outcome);
    }
    await run(2);
    app.workers.pauseAll();
    await Promise.all(range(1_100).map((n) => source.send(app, n)));
    await untilStats(app, target, { waiting: 1_100, active: 1, retrying: 1, dead: 1 });
    expect(await app.admin.clear(target)).toBe(1_101);
    await untilStats(app, target, { active: 1, dead: 1 });
    (await run(2)).end();
    app.workers.resumeAll();
    await source.send(app, 'after');
    (await run(3)).end();
    await untilStats(app, target, { dead: 1 });
    expect(runs.at(-1)!.payload).toBe('after');
  });

  it('removes a queue only when nothing uses it, unless forced', async () => {
    const worker = await start({ providers: [handler(source.on(), fail)] });
    const app = await start();
    const { group: _, ...whole }: any = target;
    for (const each of [target, whole])
      await expect(app.admin.remove(each)).rejects.toThrow('has live workers');
    await source.send(app, 1);
    await untilStats(app, target, { dead: 1 });
    await worker.close();
    await expect(app.admin.remove(target)).rejects.toThrow('dead letters: 1');
    await app.admin.purge(target);
    await source.send(app, 2);
    await expect(app.admin.remove(whole)).rejects.toThrow('unfinished messages');
    await untilStats(app, target, { waiting: 1 });
    expect(await app.admin.remove(whole, { force: true })).toBe(true);
    await untilStats(app, target);
  });
}
