import { once } from 'node:events';
import { describe, expect, it } from '@jest/globals';
import { UseFilters, UseInterceptors } from '@nestjs/common';
import { EventPattern } from '@nestjs/microservices';
import { OnJob } from 'nestjs-redis-mq';
import { NEVER } from 'rxjs';
import { handler, useApps } from '../support/app.js';
import { useRedis } from '../support/redis.js';
import { untilStats } from '../support/stats.js';
import { controller, useTransport } from '../support/transport.js';

const redis = useRedis();
const start = useApps(redis);
const { serve, connect } = useTransport(redis);

const options = { timeout: 20, attempts: 1 };
const passing = UseInterceptors({ intercept: (_, next) => next.handle() });

describe.each<[string, (signal: AbortSignal) => unknown]>([
  ['hangs', () => new Promise(() => {})],
  ['gives an Observable that never ends', () => NEVER],
  [
    'throws the reason of its signal',
    (signal) => once(signal, 'abort').then(() => signal.throwIfAborted()),
  ],
  ['throws an error of its own', (signal) => once(signal, 'abort').then(() => JSON.parse(''))],
])('a filter sees an error, and nothing of a handler that times out and %s', (_, overrun) => {
  const cases = it.each([
    ['alone', []],
    ['under an interceptor', [passing]],
  ]);
  const watch = () => {
    const seen: string[] = [];
    return { seen, filter: UseFilters({ catch: (error: Error) => void seen.push(error.message) }) };
  };
  const handle = (payload: string, signal: AbortSignal) => {
    if (payload === 'fail') throw new Error('Down');
    return overrun(signal);
  };

  cases('%s', async (_, interceptors) => {
    const { seen, filter } = watch();
    const Handlers = handler(OnJob('work', options), (payload, ctx) => handle(payload, ctx.signal));
    for (const decorate of [filter, ...interceptors]) decorate(Handlers);
    const app = await start({ providers: [Handlers] });
    await app.jobs.addMany('work', ['overrun', 'fail']);
    await untilStats(app, { job: 'work' }, { dead: 2 });
    expect(seen).toEqual(['Down']);
  });

  cases('%s, in the transport', async (_, interceptors) => {
    const { seen, filter } = watch();
    const Handlers = controller(
      [EventPattern('work'), filter, ...interceptors],
      (payload, context) => handle(payload, context.getMessage().signal),
    );
    await serve([Handlers], { events: options });
    const client = connect();
    for (const payload of ['overrun', 'fail']) client.emit('work', payload);
    await untilStats(await start(), { stream: 'work', group: 'billing' }, { dead: 2 });
    expect(seen).toEqual(['Down']);
  });
});
