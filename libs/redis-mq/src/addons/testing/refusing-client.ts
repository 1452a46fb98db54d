import { Redis } from 'ioredis';
import { needsRedis } from '../../broker/redis-broker.js';

/** Stands in for `REDIS_CLIENT`. It can be injected and inspected, and each of its methods throws. */
export function refusingClient(): object {
  const refuse = (method: string) => (): never => {
    throw needsRedis(`REDIS_CLIENT.${method}()`);
  };
  return new Proxy(
    {},
    {
      get: (own, name): unknown =>
        typeof name === 'string' && name in Redis.prototype && !(name in own)
          ? refuse(name)
          : Reflect.get(own, name),
    },
  );
}
