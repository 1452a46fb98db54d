import { expect } from '@jest/globals';
import { handlers, payloads, scenario, untilRun } from '../support/scenario.js';
import { until } from '../support/until.js';

const replace = { id: 'a', ifPending: 'replace' } as const;

scenario('a killed job resumes from its progress, and its waiter gets the end', async (stage) => {
  const first = await stage.start(
    handlers(['job'], { act: { progress: { rows: 500 }, crash: true } }),
  );
  const { id } = await stage.jobs.add('job', 'export');
  const result = stage.jobs.result('job', id);
  await first.exited;
  const second = await stage.start(handlers(['job']));
  await result;
  expect(second.runs('started')).toMatchObject([{ attempt: 2, lastProgress: { rows: 500 } }]);
});

scenario(
  'a cancelled job whose worker dies is cancelled, and does not run again',
  async (stage) => {
    const first = await stage.start(handlers(['job'], { act: { hold: true } }));
    const { id } = await stage.jobs.add('job', 'export');
    await untilRun(first, 'started', ['job'], 'export');
    await stage.jobs.cancel('job', id);
    await untilRun(first, 'aborted', ['job'], 'export');
    const second = await stage.start(handlers(['job']));
    await first.kill();
    await expect(stage.jobs.result('job', id)).rejects.toThrow('is cancelled');
    await stage.untilStats(['job']);
    expect(second.runs('started')).toEqual([]);
  },
);

scenario(
  'a cancelled job whose only worker dies is cancelled when the lease ends',
  async (stage) => {
    const worker = await stage.start(
      handlers(['job'], { options: { lease: 1_000 }, act: { hold: true } }),
    );
    const { id } = await stage.jobs.add('job', 'export');
    await untilRun(worker, 'started', ['job'], 'export');
    await worker.kill();
    await stage.jobs.cancel('job', id);
    await expect(stage.jobs.result('job', id)).rejects.toMatchObject({
      job: { state: 'cancelled', attempts: 1 },
    });
    await stage.untilStats(['job']);
  },
);

scenario('a worker that was taken for dead stores neither progress nor a result', async (stage) => {
  const options = { lease: 1_000 };
  const first = await stage.start(handlers(['job'], { options, act: { hold: true } }));
  const { id } = await stage.jobs.add('job', 'export');
  await untilRun(first, 'started', ['job'], 'export');
  first.signal('SIGSTOP');
  const second = await stage.start(
    handlers(['job'], { options, act: { progress: 'second', hold: true } }),
  );
  await untilRun(second, 'started', ['job'], 'export');
  void first.release();
  first.signal('SIGCONT');
  await untilRun(first, 'finished', ['job'], 'export');
  await first.close();
  expect(await stage.jobs.get('job', id)).toMatchObject({ state: 'active', attempts: 2 });
  await second.release();
  await stage.jobs.result('job', id);
});

for (const fate of ['left alone', 'replaced', 'cancelled and added anew']) {
  const next = fate === 'left alone' ? 'old' : 'new';
  scenario(
    `a debounced job on a worker that is cut off is aborted before its id runs again, when ${fate}`,
    async (stage) => {
      const options = { lease: 6_000, concurrency: 2 };
      const first = await stage.start(handlers(['job'], { options, act: { hold: true } }));
      await stage.jobs.add('job', 'old', replace);
      await stage.jobs.add('job', 'plain');
      await untilRun(first, 'started', ['job'], 'plain');
      const second = await stage.start(handlers(['job'], { options }));
      first.proxy.refuse();
      await untilRun(second, 'finished', ['job'], 'plain');
      if (fate.startsWith('cancelled')) await stage.jobs.cancel('job', 'a');
      if (next === 'new') await stage.jobs.add('job', 'new', replace);
      const [started] = await untilRun(second, 'started', ['job'], next);
      const aborted = await until(() => first.runs('aborted')[0]);
      expect(aborted.at).toBeLessThanOrEqual(started!.at);
      await stage.untilStats(['job']);
      expect(payloads(first.runs('aborted'))).toEqual(['old']);
      expect(payloads(second.runs('started'))).toEqual(['plain', next]);
    },
  );
}
