import { expect } from '@jest/globals';
import { range } from '../support/app.js';
import { DURABLE, handlers, payloads, scenario, targets } from '../support/scenario.js';
import { until } from '../support/until.js';

for (const limit of [{ globalConcurrency: 2 }, { perKey: { concurrency: 2 } }]) {
  const options = { ...limit, concurrency: 4, lease: 5_000 };
  const name = Object.keys(limit)[0];

  for (const fault of ['killed', 'cut off']) {
    scenario(
      `the slots of ${name} come back from a worker that is ${fault}, once it has stopped`,
      async (stage) => {
        const first = await stage.start(handlers(['job'], { options, act: { hold: true } }));
        await stage.jobs.addMany('job', range(6), { key: 'acme' });
        await until(() => first.runs('started').length === 2);
        const second = await stage.start(handlers(['job'], { options, act: { hold: true } }));
        if (fault === 'killed') await first.kill();
        else first.proxy.refuse();
        await until(() => second.runs('started').length === 2, { timeout: 60_000 });
        if (fault === 'cut off')
          expect(first.runs('aborted')[1]!.at).toBeLessThanOrEqual(second.runs('started')[0]!.at);
        await stage.untilStats(['job'], { waiting: 4, active: 2 });
        await second.release();
        await stage.untilStats(['job']);
        expect(new Set(payloads(second.runs('finished')))).toEqual(new Set(range(6)));
      },
    );
  }
}

scenario('a dead-letter handler gets its letter again after it is killed', async (stage) => {
  await stage.start(handlers(DURABLE, { act: { fail: 'unrecoverable' } }));
  const onLetters = (act = {}) =>
    DURABLE.map((kind) => ({ on: 'deadLetter' as const, name: kind, source: targets[kind], act }));
  const first = await stage.start(onLetters({ hold: true }));
  await stage.send(DURABLE, 'order');
  await until(() => first.runs('started').length === DURABLE.length);
  await first.kill();
  const second = await stage.start(onLetters());
  await until(() => second.runs('finished').length === DURABLE.length);
  for (const run of second.runs('finished'))
    expect(run).toMatchObject({
      attempt: 2,
      payload: { payload: 'order', error: 'Told to fail for good' },
    });
});
