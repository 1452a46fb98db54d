import type { TestRedis } from './redis.js';

/** How often Redis has run a command since its statistics were reset, calls from scripts included. */
export async function callsOf(redis: TestRedis, command: string) {
  const statistics = await redis.client.info('commandstats');
  return Number(statistics.match(`cmdstat_${command}:calls=(\\d+)`)?.[1] ?? 0);
}

/** How many connections are waiting in a blocking command. */
export async function blockedClients(redis: TestRedis) {
  return Number((await redis.client.info('clients')).match(/blocked_clients:(\d+)/)![1]);
}
