import { expect } from '@jest/globals';
import {
  OnDelayedMessage,
  OnJob,
  OnListItem,
  OnStreamMessage,
  type RedisMqModuleOptions,
} from 'nestjs-redis-mq';
import { handler, type StartApp } from './app.js';
import { untilStats } from './stats.js';
import { until } from './until.js';

const retrying = { attempts: 2, backoff: 10, rateLimit: { max: 100, per: 1_000 } };

/** The kinds of durable queue, under any name. */
export const durableKinds = {
  stream: (stream: string) => ({
    on: OnStreamMessage(stream, { group: 'workers', ...retrying }),
    send: (app, payload, options?) => app.streams.add(stream, payload, options),
    target: { stream, group: 'workers' },
  }),
  list: (list: string) => ({
    on: OnListItem(list, retrying),
    send: (app, payload, options?) => app.lists.push(list, payload, options),
    target: { list },
  }),
  delayed: (delayed: string) => ({
    on: OnDelayedMessage(delayed, retrying),
    send: (app, payload, options?) =>
      app.delayed.schedule(delayed, payload, { delay: 0, ...options }),
    target: { delayed },
  }),
  job: (job: string) => ({
    on: OnJob(job, retrying),
    async send(app, payload, options?) {
      await app.jobs.result(job, (await app.jobs.add(job, payload, options)).id).catch((error) => {
        if (payload !== 'redriven') throw error;
      });
    },
    target: { job },
  }),
};

/** Takes one queue through a send, a delay, a retry, the dead letters and a redrive. */
export async function tour(
  start: StartApp,
  { on, send, target }: ReturnType<(typeof durableKinds)[keyof typeof durableKinds]>,
  options?: RedisMqModuleOptions,
): Promise<void> {
  const done = new Set<string>();
  let isMended = false;
  const handle = (payload, ctx) => {
    if (payload === 'retried' && ctx.attempt === 1) throw new Error('not yet');
    if (payload === 'redriven' && !isMended) throw new Error('broken');
    done.add(payload);
  };
  const app = await start({ options, providers: [handler(on, handle)] });
  await Promise.all(['plain', 'retried', 'redriven'].map((payload) => send(app, payload)));
  await send(app, 'delayed', { delay: 20 });
  await until(() => done.size === 3);
  await untilStats(app, target, { dead: 1 });
  expect(await app.admin.deadLetters(target)).toMatchObject([{ payload: 'redriven' }]);

  isMended = true;
  expect(await app.admin.redrive(target)).toBe(1);
  await untilStats(app, target);
  expect(done).toEqual(new Set(['plain', 'retried', 'delayed', 'redriven']));
  await app.close();
  expect(app.events.filter((event) => event.type === 'fault')).toEqual([]);
}
