import { RedisMqTestKit, type TestKitOptions } from 'nestjs-redis-mq/testing';
import { type AppSetup, useAppsOf } from './app.js';

/** Gives a function that starts an app on a new kit, whose clock is frozen unless told otherwise. */
export function useKit() {
  let mq: RedisMqTestKit;
  const join = useAppsOf((options) => mq.forRoot(options));
  return async (providers: AppSetup['providers'] = [], options?: TestKitOptions) => {
    mq = new RedisMqTestKit({ frozen: true, ...options });
    return { mq, join, app: await join({ providers }) };
  };
}
