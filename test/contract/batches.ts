import { expect, it } from '@jest/globals';
import { BatchContext, MessageContext, type Target, UnrecoverableError } from 'nestjs-redis-mq';
import { handler, range, type StartApp } from '../support/app.js';
import type { SourceUnderTest } from '../support/sources.js';
import { untilStats } from '../support/stats.js';

/** What holds for batch handlers. */
export function batchContract(start: StartApp, source: SourceUnderTest, target: Target): void {
  const run = async (
    count: number,
    options: object,
    handle: (batch: number[], ctx: BatchContext) => unknown,
  ) => {
    const app = await start({ providers: [handler(source.on(options), handle)] });
    await Promise.all(range(count).map((n) => source.send(app, n)));
    return app;
  };

  it('waits for a full batch', async () => {
    const sizes: number[] = [];
    const app = await run(23, { batch: { size: 10, wait: 600_000 } }, (batch) =>
      sizes.push(batch.length),
    );
    await untilStats(app, target, { active: 3 });
    expect(sizes).toEqual([10, 10]);
  });

  it('hands over a short batch when the wait is over', async () => {
    const seen: number[] = [];
    const app = await run(3, { batch: { size: 10, wait: 20 } }, (batch) => seen.push(...batch));
    await untilStats(app, target);
    expect(new Set(seen)).toEqual(new Set(range(3)));
  });

  it('gives a BatchContext that holds a MessageContext for each payload', async () => {
    let context: BatchContext | undefined;
    await untilStats(await run(1, { batch: { size: 1 } }, (_, ctx) => (context = ctx)), target);
    expect(context).toBeInstanceOf(BatchContext);
    expect(context).not.toBeInstanceOf(MessageContext);
    expect(context!.messages).toEqual([expect.any(MessageContext)]);
  });

  it('fails single messages of a batch', async () => {
    let calls = 0;
    const app = await run(8, { batch: { size: 8, wait: 600_000 } }, (batch, ctx) => {
      calls++;
      ctx.fail(batch.indexOf(5), new UnrecoverableError('five'));
    });
    await untilStats(app, target, { dead: 1 });
    expect(await app.admin.deadLetters(target)).toMatchObject([{ payload: 5, error: 'five' }]);
    expect(calls).toBe(1);
  });

  it('dead-letters only the message that makes a batch throw', async () => {
    const done: number[] = [];
    const app = await run(8, { attempts: 1, batch: { size: 8, wait: 600_000 } }, (batch) => {
      if (batch.includes(5)) throw new Error('five');
      done.push(...batch);
    });
    await untilStats(app, target, { dead: 1 });
    expect(await app.admin.deadLetters(target)).toMatchObject([{ payload: 5, attempts: 1 }]);
    expect(done.toSorted((a, b) => a - b)).toEqual([0, 1, 2, 3, 4, 6, 7]);
  });
}
