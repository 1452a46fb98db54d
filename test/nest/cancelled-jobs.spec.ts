import { once } from 'node:events';
import { setImmediate } from 'node:timers/promises';
import { describe, expect, it } from '@jest/globals';
import { UseInterceptors } from '@nestjs/common';
import { OnJob } from 'nestjs-redis-mq';
import { delay, finalize, NEVER, of } from 'rxjs';
import { handler, useApps } from '../support/app.js';
import { useRedis } from '../support/redis.js';
import { until } from '../support/until.js';

const start = useApps(useRedis());

describe.each([
  ['alone', []],
  ['under an interceptor', [{ intercept: (_, next) => next.handle() }]],
  ['under a slow interceptor', [{ intercept: (_, next) => next.handle().pipe(delay(1)) }]],
])('a job that is cancelled while it runs %s', (_, interceptors) => {
  async function endOf(handle: (signal: AbortSignal) => unknown) {
    let hasStarted = false;
    const Handlers = handler(OnJob('work'), (_, { signal }) => {
      hasStarted = true;
      return handle(signal);
    });
    UseInterceptors(...interceptors)(Handlers);
    const { jobs } = await start({ providers: [Handlers] });
    const { id } = await jobs.add('work', 1);
    await until(() => hasStarted);
    await jobs.cancel('work', id);
    return jobs.result('work', id).catch((error) => error.job.state);
  }
  const afterAbort = (end: () => unknown) => async (signal: AbortSignal) => {
    await once(signal, 'abort');
    await setImmediate();
    return end();
  };

  it.each([
    ['returns a value', () => 'done', 'done'],
    ['returns an Observable that completes at once', () => of('done'), 'done'],
    ['returns an Observable that never ends', () => NEVER, 'cancelled'],
    ['throws', () => JSON.parse(''), 'cancelled'],
  ])('and then %s', async (_, end, expected) => {
    expect(await endOf(afterAbort(end))).toBe(expected);
  });

  it('has the Observable that it returned unsubscribed from', async () => {
    let isEnded = false;
    const end = await endOf(() => NEVER.pipe(finalize(() => (isEnded = true))));
    expect([end, isEnded]).toEqual(['cancelled', true]);
  });
});
