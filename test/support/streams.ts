import { OnStreamMessage, type StreamHandlerOptions } from 'nestjs-redis-mq';
import { handler } from './app.js';
import type { TestRedis } from './redis.js';

export const billing = { stream: 'orders', group: 'billing' };

/** A handler of `orders`, in the group `billing` unless the options say otherwise. */
export function onOrders(handle: (payload: any, ctx: any) => unknown, options: object = {}) {
  const all = 'broadcast' in options ? options : { group: 'billing', ...options };
  return handler(OnStreamMessage('orders', all as StreamHandlerOptions), handle);
}

export async function entryIds({ client }: TestRedis, stream = 'orders') {
  return (await client.xrange(stream, '-', '+')).map(([id]) => id);
}

/** Appends entries to `orders` as another program would, each with its id as the field `id`. */
export async function addForeign({ client }: TestRedis, ids: string[]) {
  await Promise.all(ids.map((id) => client.xadd('orders', id, 'id', id)));
}

/** Reads `orders` as another program's consumer in the group `billing` would. */
export function readAs({ client }: TestRedis, consumer: string, count: number) {
  return client.xreadgroup('GROUP', 'billing', consumer, 'COUNT', count, 'STREAMS', 'orders', '>');
}
