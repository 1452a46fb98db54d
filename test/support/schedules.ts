import { OnSchedule } from 'nestjs-redis-mq';
import { handler } from './app.js';

export const YEARLY = '0 0 1 1 *';

/** The set-up of an app that declares the schedule `tick`, and notes when each of its runs was due. */
export function declaring(
  timing: any,
  dueTimes: number[] = [],
  options: object = {},
  handle?: any,
) {
  const decorator = OnSchedule(timing, { name: 'tick', ...options });
  return {
    providers: [
      handler(decorator, (payload, ctx) => {
        dueTimes.push(payload.dueAt.getTime());
        return handle?.(payload, ctx);
      }),
    ],
  };
}

/** The same app, with `tick` disabled by its configuration. */
export const disabling = (timing: any) => ({
  ...declaring(timing),
  options: { handlers: { tick: { enabled: false } } },
});

export const stepsOf = (times: number[]) =>
  times.toSorted((a, b) => a - b).flatMap((time, at, all) => (at === 0 ? [] : time - all[at - 1]!));
