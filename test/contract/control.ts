import { expect, it } from '@jest/globals';
import { handler, range, type StartApp } from '../support/app.js';
import { steered } from '../support/jobs.js';
import type { SourceUnderTest } from '../support/sources.js';
import { untilStats } from '../support/stats.js';
import { until } from '../support/until.js';

/** Starting, stopping, pausing and resizing in one process. */
export function controlContract(start: StartApp, source: SourceUnderTest): void {
  const [target, required] = source.startsAs ?? [source.target];

  it('starts a handler at run time, and lets what runs finish when it stops', async () => {
    const { handle, run, runs } = steered();
    const app = await start();
    const worker = await app.workers.start(target as any, handle, { ...required, name: 'tenant' });
    await source.send(app, 'first');
    const { end } = await run(0);
    const stopped = worker.stop();
    setImmediate(end);
    await stopped;
    expect(app.events.filter(({ type }) => type === 'handled')).toMatchObject([
      { handler: 'tenant' },
    ]);
    await source.send(app, 'second');
    if (source.target) await untilStats(app, source.target, { waiting: 1 });
    expect(runs).toHaveLength(1);
    expect(() => app.workers.get('tenant')).toThrow('No handler named');
  });

  it('changes its concurrency while messages run', async () => {
    const { handle, run, runs } = steered();
    const app = await start({ providers: [handler(source.on(), handle)] });
    for (const n of range(5)) await source.send(app, n);
    await run(0);
    const worker = app.workers.get('Handlers.handle');
    worker.setConcurrency(3);
    await run(2);
    worker.setConcurrency(1);
    for (const n of [0, 1]) (await run(n)).end();
    await until(() => app.events.filter(({ type }) => type === 'handled').length === 2);
    if (source.target) await untilStats(app, source.target, { waiting: 2, active: 1 });
    expect(runs).toHaveLength(3);
    for (const n of [2, 3, 4]) (await run(n)).end();
    expect(() => worker.setConcurrency(0)).toThrow('"concurrency" must be');
  });

  it('pauses in one process, and in no other', async () => {
    const seen: string[] = [];
    const startAs = (name: string) =>
      start({ providers: [handler(source.on(), () => void seen.push(name))] });
    const [app] = [await startAs('paused'), await startAs('other')];
    const worker = app.workers.get('Handlers.handle');
    worker.pause();
    app.workers.pauseAll();
    app.workers.resumeAll();
    for (const n of range(5)) await source.send(app, n);
    await until(() => seen.length === 5);
    expect(new Set(seen)).toEqual(new Set(['other']));
    worker.resume();
    // What every process gets was kept for it.
    if (!source.target) await until(() => seen.length === 10);
  });

  it('starts paused in a process that is', async () => {
    const seen: unknown[] = [];
    const app = await start();
    app.workers.pauseAll();
    await app.workers.start(target as any, (n) => void seen.push(n), required);
    await source.send(app, 1);
    if (source.target) await untilStats(app, source.target, { waiting: 1 });
    expect(seen).toEqual([]);
    app.workers.resumeAll();
    await until(() => seen.length === 1);
  });
}
