import type { RedisMqEvent } from 'nestjs-redis-mq';
import type { TestApp } from './app.js';
import { until } from './until.js';

/** Sends to `orders`, and gives the event that tells how the first attempt ended. */
export async function outcomeOf(app: TestApp, payload: unknown, headers = {}) {
  const id = await app.streams.add('orders', payload, { headers });
  const isOutcome = (event: RedisMqEvent) => 'id' in event && event.id === id;
  const event = await until(() => app.events.find(isOutcome), { timeout: 5_000 });
  return event as RedisMqEvent & { error?: Error };
}
