// ioredis batched by hand, with no retries, leases or dead letters: what Redis and Node allow.
import { Redis } from 'ioredis';

export function producer({ port, queue }) {
  const redis = new Redis({ port, host: '127.0.0.1', enableAutoPipelining: true });
  return {
    send: (message) => redis.xadd(queue, '*', 'data', JSON.stringify(message)),
    close: () => redis.quit(),
  };
}

export const countUnacknowledged = async (redis, { queue }) =>
  (await redis.xpending(queue, 'bench'))[0];

export async function consumer({ port, queue }, handle) {
  const redis = new Redis({ port, host: '127.0.0.1' });
  await redis.xgroup('CREATE', queue, 'bench', '0', 'MKSTREAM');
  const state = { isOpen: true };
  const loop = (async () => {
    while (state.isOpen) {
      const reply = await redis.xreadgroup(
        'GROUP',
        'bench',
        'one',
        'COUNT',
        500,
        'BLOCK',
        100,
        'STREAMS',
        queue,
        '>',
      );
      if (!reply) continue;
      const entries = reply[0][1];
      for (const [, fields] of entries) handle(JSON.parse(fields[1]));
      await redis.xack(queue, 'bench', ...entries.map(([id]) => id));
    }
    await redis.quit();
  })();
  return { close: () => ((state.isOpen = false), loop) };
}
