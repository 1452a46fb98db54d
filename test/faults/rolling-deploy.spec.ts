import { beforeAll, describe, expect } from '@jest/globals';
import { releasedBuild } from '../../scripts/released-build.mjs';
import { range } from '../support/app.js';
import { until } from '../support/until.js';
import { type Durable, handlers, payloads, scenario } from './scenario.js';

const RELEASED: Durable[] = ['stream', 'list', 'delayed'];

// Building blocks this process, and with it the proxy of any worker that is already running.
beforeAll(() => void releasedBuild(), 240_000);

describe('a released worker and a current one on the same queues', () => {
  for (const killed of ['released', 'current']) {
    scenario(`lose nothing when the ${killed} one is killed`, async (stage) => {
      const config = handlers(RELEASED, { options: { concurrency: 4 }, act: { hold: true } });
      const [victim, survivor] = await Promise.all([
        stage.start(config, {}, { released: killed === 'released' }),
        stage.start(config, {}, { released: killed !== 'released' }),
      ]);
      await Promise.all(range(50).map((n) => stage.send(RELEASED, n)));
      for (const worker of [victim, survivor]) {
        await until(() => RELEASED.every((kind) => worker.runs('started', kind).length === 4));
      }

      await victim.kill();
      await survivor.release();
      await stage.untilStats(RELEASED);
      for (const kind of RELEASED) {
        const finished = payloads(survivor.runs('finished', kind));
        expect(finished.toSorted((a, b) => a - b)).toEqual(range(50));
      }
    });
  }
});
