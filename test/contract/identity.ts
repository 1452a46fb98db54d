import { AsyncLocalStorage } from 'node:async_hooks';
import { expect, it } from '@jest/globals';
import {
  HandlerTimeoutError,
  PostponeError,
  RedisMqEvents,
  type Target,
  UnrecoverableError,
} from 'nestjs-redis-mq';
import { handler, range, type StartApp } from '../support/app.js';
import type { SourceUnderTest } from '../support/sources.js';
import { untilStats } from '../support/stats.js';
import { until } from '../support/until.js';

const schemaOf = (validate: (value: any) => unknown) => ({
  '~standard': { version: 1, vendor: 'test', validate },
});

/** No message is mistaken for another, or sees another's state. */
export function identityContract(start: StartApp, source: SourceUnderTest): void {
  it('gives equal messages their own id and idempotency key', async () => {
    const seen: any[] = [];
    const app = await start({ providers: [handler(source.on(), (_, ctx) => seen.push(ctx))] });
    await Promise.all(range(30).map(() => source.send(app, 'same')));
    await until(() => seen.length === 30);
    expect(new Set(seen.map(({ id }) => id)).size).toBe(30);
    expect(new Set(seen.map(({ idempotencyKey }) => idempotencyKey)).size).toBe(30);
    expect(seen[0].idempotencyKey).toMatch(/^[\da-f]{32}$/);
  });

  it('starts each run, and each callback, in a clean async context', async () => {
    const storage = new AsyncLocalStorage();
    const found: unknown[] = [];
    const look = () => {
      found.push(storage.getStore());
      storage.enterWith('an earlier user');
    };
    const schema = schemaOf((value) => (look(), { value }));
    const providers = [handler(source.on({ schema, concurrency: 3 }), look)];
    const app = await storage.run('the request that connected', () => start({ providers }));
    app.module.get(RedisMqEvents).on('handled').subscribe(look);
    await storage.run('a sender', () => Promise.all(range(10).map((n) => source.send(app, n))));
    await until(() => found.length === 30);
    expect(new Set(found)).toEqual(new Set([undefined]));
  });

  it('frees the slot of a schema that outlasts the timeout, and never runs its message', async () => {
    let finishLate!: () => void;
    const late = new Promise<void>((resolve) => (finishLate = resolve));
    const schema = schemaOf((value) =>
      value === 'hangs' ? late.then(() => ({ value })) : { value },
    );
    const seen: unknown[] = [];
    const options = { schema, timeout: 50, ...(source.target && { attempts: 1 }) };
    const app = await start({ providers: [handler(source.on(options), (n) => seen.push(n))] });
    await source.send(app, 'hangs');
    const failure: any = await until(() =>
      app.events.find((event) => 'error' in event && event.error),
    );
    expect(failure.error).toBeInstanceOf(HandlerTimeoutError);
    finishLate();
    await source.send(app, 'next');
    await until(() => seen.includes('next'));
    expect(seen).toEqual(['next']);
  });
}

/** The same, for sources that run a message more than once. */
export function rerunContract(start: StartApp, source: SourceUnderTest, target: Target): void {
  it('keeps the id and idempotency key through retries and a redrive', async () => {
    const seen: any[] = [];
    const fail = (_, { id, idempotencyKey }) => {
      if (seen.push({ id, idempotencyKey }) <= 2) throw new Error('No');
    };
    const app = await start({ providers: [handler(source.on({ attempts: 2, backoff: 0 }), fail)] });
    const sent = await source.send(app, 1);
    await untilStats(app, target, { dead: 1 });
    const [letter] = await app.admin.deadLetters(target);
    expect(await app.admin.redrive(target, [letter!.id])).toBe(1);
    await untilStats(app, target);
    expect(seen).toEqual([seen[0], seen[0], seen[0]]);
    expect(letter!.id).toBe(seen[0].id);
    if (typeof sent === 'string') expect(sent).toBe(seen[0].id);
  });

  it.each([1, 4])('starves neither due nor new messages at concurrency %i', async (concurrency) => {
    const runs = new Map<unknown, number>();
    let isDone = false;
    const handle = async (payload) => {
      runs.set(payload, (runs.get(payload) ?? 0) + 1);
      await new Promise((resolve) => setTimeout(resolve, 2));
      if (payload !== 'other' && !isDone) throw new PostponeError(0);
    };
    const app = await start({ providers: [handler(source.on({ concurrency }), handle)] });
    // Far more than a prefetch, which grows with the concurrency, even in one of three partitions.
    await Promise.all(range(150 * concurrency).map((n) => source.send(app, n)));
    await source.send(app, 'other');
    await until(() => runs.has('other'));
    expect([...runs.values()].filter((count) => count > 1).length).toBeGreaterThan(10);
    isDone = true;
  });

  it('keeps the reason of an error that has no message', async () => {
    const fail = () => Promise.reject(new AggregateError([new Error('ECONNREFUSED')]));
    const app = await start({ providers: [handler(source.on({ attempts: 1 }), fail)] });
    await source.send(app, 1);
    await untilStats(app, target, { dead: 1 });
    expect((await app.admin.deadLetters(target))[0]!.error).toContain('ECONNREFUSED');
  });

  it.each([{ maxLength: 2 }, { maxAge: 50 }])(
    'discards and counts dead letters past %j',
    async (deadLetterRetention) => {
      const fail = () => Promise.reject(new UnrecoverableError('No'));
      const app = await start({
        providers: [handler(source.on({ deadLetterRetention, lease: 2_000 }), fail)],
      });
      for (const n of range(5))
        await source.send(app, n, 'stream' in target ? { key: 'one partition' } : {});
      const kept = 'maxAge' in deadLetterRetention ? [] : [3, 4];
      const discarded = () =>
        app.events.reduce(
          (sum, event: any) => sum + (event.reason === 'discarded' ? event.count : 0),
          0,
        );
      await until(() => discarded() === 5 - kept.length);
      expect((await app.admin.deadLetters(target)).map(({ payload }) => payload)).toEqual(kept);
      expect(app.logs.join()).toContain('deadLetterRetention');
    },
  );

  it('clears only the dead letters that were counted', async () => {
    const fail = () => Promise.reject(new UnrecoverableError('No'));
    const app = await start({ providers: [handler(source.on(), fail)] });
    await Promise.all(range(6).map(() => source.send(app, 'old')));
    await untilStats(app, target, { dead: 6 });
    const { count, upTo } = await app.admin.countDeadLetters(target);
    await Promise.all(range(4).map(() => source.send(app, 'new')));
    await untilStats(app, target, { dead: 10 });

    expect([count, await app.admin.purge(target, undefined, { upTo })]).toEqual([6, 6]);
    const left = await app.admin.deadLetters(target);
    expect(left.map(({ payload }) => payload)).toEqual(['new', 'new', 'new', 'new']);
    await expect(app.admin.purge(target, undefined, { upTo: 'now' })).rejects.toThrow('"upTo"');
  });

  it('refuses to pause or resume a misspelt name', async () => {
    const app = await start({ providers: [handler(source.on(), () => {})] });
    const [kind] = Object.keys(target);
    const typos: any[] = [{ ...target, [kind!]: 'jbos' }];
    if ('group' in target) typos.push({ ...target, group: 'wokrers' });
    for (const typo of typos) {
      await expect(app.admin.pause(typo)).rejects.toThrow(/"jbos"|"wokrers", only: workers/);
      await expect(app.admin.resume(typo)).rejects.toThrow(/"jbos"|"wokrers"/);
    }
  });

  if ('group' in target) {
    it('ends the pause of a group that has yet to start, beside one that has', async () => {
      const app = await start();
      await source.send(app, 1);
      const early = { ...target, group: 'early' };
      await app.admin.pause(early);
      const other = await start({ providers: [handler(source.on(), () => {})] });
      await untilStats(other, target);
      await app.admin.resume(early);
      await expect(app.admin.resume(early)).rejects.toThrow('no group "early"');
    });
  }
}
