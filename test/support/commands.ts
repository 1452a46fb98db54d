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

/** The names of the commands that each script ran during `work`, for the scripts that were given `argument`. */
export async function commandsInScripts(
  redis: TestRedis,
  argument: string,
  work: () => Promise<unknown>,
) {
  const scripts: string[][] = [];
  let current: string[] = [];
  const monitor = await redis.client.monitor();
  const seenAll = new Promise<void>((resolve) =>
    monitor.on('monitor', (_, [name, ...args]: string[], source: string) => {
      if (source === 'lua') return void current.push(name!.toLowerCase());
      current = [];
      if (/^eval/i.test(name!) && args.includes(argument)) scripts.push(current);
      if (/^echo/i.test(name!)) resolve();
    }),
  );
  try {
    await work();
    await Promise.all([redis.client.echo('done'), seenAll]);
  } finally {
    monitor.disconnect();
  }
  return scripts;
}
