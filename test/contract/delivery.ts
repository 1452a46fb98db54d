import { expect, it } from '@jest/globals';
import { BatchContext, HandlerTimeoutError, JobContext, MessageContext } from 'nestjs-redis-mq';
import { z } from 'zod';
import { gate, handler, range, type StartApp } from '../support/app.js';
import type { SourceUnderTest } from '../support/sources.js';
import { until } from '../support/until.js';

/** What holds for every source. */
export function deliveryContract(start: StartApp, source: SourceUnderTest): void {
  const collecting = async (options?: object) => {
    const seen: unknown[] = [];
    const providers = [handler(source.on(options), (payload) => void seen.push(payload))];
    return { seen, app: await start({ providers }) };
  };

  it('delivers values with their JSON types', async () => {
    const { app, seen } = await collecting();
    const values = [{ a: [1, null, '二'] }, '123', 4.5, false, null, '', []];
    for (const value of values) await source.send(app, value);
    await source.send(app, { id: 2n ** 63n });
    await until(() => seen.length === values.length + 1);
    expect(seen).toEqual(expect.arrayContaining([...values, { id: '9223372036854775808' }]));
  });

  it('gives the handler its context', async () => {
    let context: MessageContext | undefined;
    const app = await start({ providers: [handler(source.on(), (_, ctx) => (context = ctx))] });
    await source.send(app, 'x', { headers: { tenant: 'a', retries: 2 } });
    expect(await until(() => context)).toMatchObject({
      id: expect.stringMatching(/./),
      source: expect.stringMatching(/^jobs/),
      attempt: 1,
      headers: { tenant: 'a', retries: '2' },
    });
    expect(context!.signal.aborted).toBe(false);
    expect(context).toBeInstanceOf(MessageContext);
    expect(context).not.toBeInstanceOf(BatchContext);
    expect(context instanceof JobContext).toBe(source.title === 'a job');
  });

  it('delivers a burst once, in the order it declares', async () => {
    const { app, seen } = await collecting();
    const sent = range(2_500);
    await Promise.all(sent.map((n) => source.send(app, n)));
    await until(() => seen.length >= sent.length);
    expect(source.keepsOrder ? seen : (seen as number[]).toSorted((a, b) => a - b)).toEqual(sent);
  });

  it('runs as many at once as its concurrency, and no more', async () => {
    const { open, opened } = gate();
    const count = { running: 0, most: 0, done: 0 };
    const handle = async () => {
      count.most = Math.max(count.most, ++count.running);
      await opened;
      count.running--;
      count.done++;
    };
    const app = await start({ providers: [handler(source.on({ concurrency: 4 }), handle)] });
    await Promise.all(range(20).map((n) => source.send(app, n)));
    await until(() => count.running === 4);
    open();
    await until(() => count.done === 20);
    expect(count.most).toBe(4);
  });

  it('goes on after a handler throws', async () => {
    const seen: number[] = [];
    const handle = (n) => {
      if (n === 1) throw new Error('no');
      seen.push(n);
    };
    const app = await start({ providers: [handler(source.on(), handle)] });
    await Promise.all(range(3).map((n) => source.send(app, n)));
    await until(() => seen.includes(0) && seen.includes(2));
    const failure = await until(() => app.events.find((event) => 'error' in event && event.error));
    expect(failure).toMatchObject({ type: source.target ? 'retried' : 'dropped' });
  });

  it('aborts a handler at its timeout and frees the slot', async () => {
    const signals: AbortSignal[] = [];
    const hang = (_, ctx) => (signals.push(ctx.signal), new Promise(() => {}));
    const app = await start({ providers: [handler(source.on({ timeout: 20 }), hang)] });
    await Promise.all(range(2).map((n) => source.send(app, n)));
    await until(() => signals.length >= 2);
    expect(signals[0]!.reason).toBeInstanceOf(HandlerTimeoutError);
  });

  it('hands over the output of its schema, and nothing that fails it', async () => {
    const { app, seen } = await collecting({ schema: z.object({ n: z.coerce.number() }) });
    await source.send(app, { n: 'many' });
    await source.send(app, { n: '7' });
    await until(
      () => seen.length > 0 && app.events.some((event) => 'error' in event && event.error),
    );
    expect(seen).toEqual([{ n: 7 }]);
  });

  it('drops a message past its ttl, and counts it', async () => {
    const { open, opened } = gate();
    const seen: string[] = [];
    const handle = (payload) => (seen.push(payload), opened);
    const app = await start({ providers: [handler(source.on(), handle)] });
    await source.send(app, 'blocker');
    await until(() => seen.length === 1);
    await source.send(app, 'stale', { ttl: 1 });
    const sentAt = Date.now();
    await source.send(app, 'fresh', { ttl: 60_000 });
    await until(() => Date.now() > sentAt + 2);
    open();
    await until(() => app.events.some((e) => e.type === 'dropped' && e.reason === 'expired'));
    await until(() => seen.length === 2);
    expect(seen).toEqual(['blocker', 'fresh']);
  });

  it('lets a running handler finish, and send, during shutdown', async () => {
    const { open, opened } = gate();
    const steps: string[] = [];
    const handle = async () => {
      steps.push('started');
      await opened;
      await app.lists.push('elsewhere', 'sent during shutdown');
      steps.push('sent');
    };
    const app = await start({ providers: [handler(source.on(), handle)] });
    await source.send(app, 1);
    await until(() => steps.length === 1);
    const closed = app.close().then(() => steps.push('closed'));
    setImmediate(open);
    await closed;
    expect(steps).toEqual(['started', 'sent', 'closed']);
  });

  if (source.deduplicates) {
    it('stores a repeat within the window once, and says so', async () => {
      const { app, seen } = await collecting();
      const send = (payload, id) =>
        source.send(app, payload, { key: undefined, deduplicate: { id, window: 60_000 } });
      const results = await Promise.all([send('a', 'x'), send('b', 'x'), send('c', 'y')]);
      expect(results.map(Boolean)).toEqual([true, false, true]);
      expect(await send('d', 'x')).toBeFalsy();
      await until(() => seen.length === 2);
      expect(new Set(seen)).toEqual(new Set(['a', 'c']));
    });
  }
}
