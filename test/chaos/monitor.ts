import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';

/** The most that Redis was seen to bear. */
export interface Load {
  /** The bytes of its data, without the buffers of connections and of the append-only file. */
  memory: number;
  /** In milliseconds, from its slow log. */
  longestCall: number;
}

/** Samples Redis ten times a second, since a kill takes its own records with it. */
export function monitor(url: string): Load {
  const load = { memory: 0, longestCall: 0 };
  const redis = new Redis(url, { enableOfflineQueue: false, retryStrategy: () => 50 });
  redis.on('error', () => {});

  async function sample(): Promise<void> {
    const info = await redis.info('memory');
    const read = (field: string) => Number(new RegExp(`${field}:(\\d+)`).exec(info)![1]);
    const buffers = read('mem_clients_normal') + read('mem_not_counted_for_evict');
    load.memory = Math.max(load.memory, read('used_memory') - buffers);
    const calls = (await redis.slowlog('GET', 128)) as [id: number, at: number, micros: number][];
    load.longestCall = Math.max(load.longestCall, ...calls.map(([, , micros]) => micros / 1_000));
  }

  void (async () => {
    for (;;) await Promise.all([sample().catch(() => {}), sleep(100)]);
  })();
  return load;
}
