import { expect, it } from '@jest/globals';
import { type Target, UnrecoverableError } from 'nestjs-redis-mq';
import { gate, handler, range, type StartApp } from '../support/app.js';
import type { SourceUnderTest } from '../support/sources.js';
import { untilStats } from '../support/stats.js';
import { until } from '../support/until.js';

/** What holds for sources that keep a message until it succeeds. */
export function durabilityContract(start: StartApp, source: SourceUnderTest, target: Target): void {
  it('keeps messages until a handler comes, equal ones too', async () => {
    const sender = await start();
    await Promise.all(range(3).map(() => source.send(sender, 'same')));
    await untilStats(sender, target, { waiting: 3 });
    const ids = new Set<string>();
    await start({ providers: [handler(source.on(), (_, ctx) => void ids.add(ctx.id))] });
    await untilStats(sender, target);
    expect(ids.size).toBe(3);
  });

  it('holds a message as active until its handler returns', async () => {
    const { open, opened } = gate();
    const app = await start({ providers: [handler(source.on(), () => opened)] });
    await source.send(app, 1);
    await untilStats(app, target, { active: 1 });
    open();
    await untilStats(app, target);
  });

  it('shares the work among workers, each message once', async () => {
    const { open, opened } = gate();
    const seen: number[][] = [[], []];
    const [app] = await Promise.all(
      seen.map((own) => start({ providers: [handler(source.on(), (n) => (own.push(n), opened))] })),
    );
    await Promise.all(range(200).map((n) => source.send(app!, n)));
    await until(() => seen.every((own) => own.length > 0));
    open();
    await untilStats(app!, target);
    expect(seen.flat().toSorted((a, b) => a - b)).toEqual(range(200));
  });

  it('retries after the backoff, under the same id', async () => {
    const runs: { id: string; attempt: number; at: number }[] = [];
    const handle = (_, { id, attempt }) => {
      runs.push({ id, attempt, at: Date.now() });
      if (attempt < 3) throw new Error('not yet');
    };
    const app = await start({ providers: [handler(source.on({ backoff: () => 40 }), handle)] });
    await source.send(app, 1);
    await until(() => runs.length === 3);
    await untilStats(app, target);
    expect(runs.map((run) => run.attempt)).toEqual([1, 2, 3]);
    expect(new Set(runs.map((run) => run.id)).size).toBe(1);
    expect(runs[2]!.at - runs[1]!.at).toBeGreaterThanOrEqual(40);
  });

  it('lets others pass a message that waits for its retry', async () => {
    const seen: number[] = [];
    const handle = (n) => {
      if (n === 0) throw new Error('later');
      seen.push(n);
    };
    const app = await start({ providers: [handler(source.on({ backoff: 60_000 }), handle)] });
    for (const n of range(4)) await source.send(app, n);
    await untilStats(app, target, { retrying: 1 });
    expect(seen).toHaveLength(3);
  });

  it('dead-letters after the last attempt, and redrives from the first', async () => {
    const attempts: number[] = [];
    let isMended = false;
    const handle = (_, ctx) => {
      attempts.push(ctx.attempt);
      if (!isMended) throw new Error('the database is down');
    };
    const app = await start({
      providers: [handler(source.on({ attempts: 2, backoff: 0 }), handle)],
    });
    await source.send(app, { order: 7 }, { headers: { tenant: 'a' } });
    await untilStats(app, target, { dead: 1 });
    const letters = await app.admin.deadLetters(target);
    expect(letters).toMatchObject([
      {
        payload: { order: 7 },
        headers: { tenant: 'a' },
        error: 'the database is down',
        stack: expect.stringContaining('durability.ts'),
        attempts: 2,
      },
    ]);

    isMended = true;
    expect(await app.admin.redrive(target, [letters[0]!.id])).toBe(1);
    await untilStats(app, target);
    expect(attempts).toEqual([1, 2, 1]);
  });

  it('dead-letters an UnrecoverableError at once, and pages and purges dead letters', async () => {
    const refuse = () => Promise.reject(new UnrecoverableError('never'));
    const app = await start({ providers: [handler(source.on(), refuse)] });
    await Promise.all(range(5).map((n) => source.send(app, n)));
    await untilStats(app, target, { dead: 5 });
    const pages = await Promise.all(
      [0, 2, 4].map((offset) => app.admin.deadLetters<number>(target as any, { offset, limit: 2 })),
    );
    expect(pages.map((page) => page.length)).toEqual([2, 2, 1]);
    expect(
      pages
        .flat()
        .map((letter) => letter.payload)
        .toSorted((a, b) => a - b),
    ).toEqual(range(5));
    expect(pages.flat().every((letter) => letter.attempts === 1)).toBe(true);

    expect(await app.admin.purge(target, [])).toBe(0);
    expect(await app.admin.purge(target, [pages[0]![0]!.id])).toBe(1);
    expect(await app.admin.purge(target)).toBe(4);
    await untilStats(app, target);
  });

  it('dead-letters what it cannot decode, intact, and handles its neighbours', async () => {
    const seen: unknown[] = [];
    const bytes = Buffer.from([0xff, 0x00, 0xfe, 0x0a]);
    const app = await start({
      providers: [handler(source.on({ codec: 'json' }), (n) => seen.push(n))],
    });
    await Promise.all([1, bytes, 2].map((payload) => source.send(app, payload)));
    await untilStats(app, target, { dead: 1 });
    expect(new Set(seen)).toEqual(new Set([1, 2]));
    expect(await app.admin.deadLetters(target)).toMatchObject([{ raw: bytes, attempts: 1 }]);
  });

  it('dead-letters a message above maxMessageSize undecoded', async () => {
    const app = await start({
      options: { maxMessageSize: 100 },
      providers: [handler(source.on(), () => {})],
    });
    await expect(source.send(app, 'x'.repeat(200))).rejects.toThrow(/maxMessageSize/);
    await source.send(await start(), 'x'.repeat(200));
    await untilStats(app, target, { dead: 1 });
  });

  it('releases what it holds at shutdown, in order, with no attempt spent', async () => {
    const signals: AbortSignal[] = [];
    const done: number[] = [];
    const handle = (n, ctx) =>
      n < 50 ? done.push(n) : (signals.push(ctx.signal), new Promise(() => {}));
    const first = await start({
      options: { shutdownTimeout: 1_000 },
      providers: [handler(source.on(), handle)],
    });
    await Promise.all(range(100).map((n) => source.send(first, n)));
    await until(() => signals.length === 1);
    await first.close();
    expect(signals[0]!.aborted).toBe(true);

    const attempts = new Set<number>();
    const resume = (n, ctx) => void (done.push(n), attempts.add(ctx.attempt));
    await untilStats(await start({ providers: [handler(source.on(), resume)] }), target);
    expect(source.keepsOrder ? done : done.toSorted((a, b) => a - b)).toEqual(range(100));
    expect(attempts).toEqual(new Set([1]));
  });
}
