import type { Redis } from 'ioredis';
import { clearInterval, setInterval } from '../support/real-time.js';

/** A connection that stays silent for this long with a command in flight is half-open. */
export const SILENCE_LIMIT = 8_000;
const CHECK_INTERVAL = 1_000;

/**
 * Closes each socket of a client that goes silent. ioredis's `socketTimeout` would set a timer for every command, and take
 * a stall of this process for silence. This counts checks, so a stall counts as one.
 */
export function closeWhenSilent(redis: Redis): Redis {
  return redis.on('connect', () => {
    const { stream } = redis;
    let bytesRead = 0;
    let silence = 0;
    const timer = setInterval(() => {
      const { commandQueue } = redis as unknown as { commandQueue: { length: number } };
      const isSilent = commandQueue.length > 0 && stream.bytesRead === bytesRead;
      bytesRead = stream.bytesRead;
      silence = isSilent ? silence + CHECK_INTERVAL : 0;
      if (stream.destroyed) clearInterval(timer);
      // The first check may have come just after the command.
      else if (silence > SILENCE_LIMIT)
        stream.destroy(new Error(`Redis has been silent for ${SILENCE_LIMIT} ms`));
    }, CHECK_INTERVAL).unref();
  });
}
