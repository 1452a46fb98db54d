import type { Redis, RedisOptions } from 'ioredis';
import { ConnectionError, toRedisError } from './errors.js';

// A subscriber may send AUTH only if it speaks RESP3. ioredis 6 can, and ioredis 5 is helped here.

/** Asks ioredis 6 for RESP3. It goes on with RESP2 where the server has nothing else. */
export const RESP3 = { protocol: 3, maintNotifications: 'disabled' } as RedisOptions;

interface Internals {
  /** It is made anew at each connect. Only ioredis 6 sets its `protocol`. */
  condition: { protocol?: number };
}

export function speaksResp3(redis: Redis): boolean {
  return (redis as unknown as Internals).condition.protocol === 3;
}

/** Moves a new connection of ioredis 5 to RESP3, if the server has it. The connection is then fit only to subscribe. */
export async function switchToResp3(redis: Redis): Promise<void> {
  const { condition } = redis as unknown as Internals;
  if (condition.protocol !== undefined) return;
  const { stream } = redis;
  const [parse] = stream.listeners('data') as [(chunk: Buffer) => void];
  const translate = createTranslator();
  stream.off('data', parse).prependListener('data', (chunk: Buffer) => {
    const translated = translate(chunk);
    if (translated.length > 0) parse(translated);
  });
  try {
    await redis.call('hello', 3);
    condition.protocol = 3;
  } catch (thrown) {
    const error = toRedisError(thrown);
    if (error instanceof ConnectionError) throw error;
  }
}

/** Turns the chunks that a subscriber receives into RESP2, wherever they are cut. */
export function createTranslator(): (chunk: Buffer) => Buffer {
  let header = '';
  let bulkLeft = 0;
  return (chunk) => {
    const parts: Buffer[] = [];
    for (let at = 0; at < chunk.length;) {
      if (bulkLeft > 0) {
        const part = chunk.subarray(at, at + bulkLeft);
        parts.push(part);
        at += part.length;
        bulkLeft -= part.length;
        continue;
      }
      const end = chunk.indexOf('\n', at) + 1 || chunk.length;
      header += chunk.toString('latin1', at, end);
      at = end;
      if (!header.endsWith('\n')) continue;
      if (/^\$\d/.test(header)) bulkLeft = parseInt(header.slice(1)) + '\r\n'.length;
      parts.push(Buffer.from(toResp2(header), 'latin1'));
      header = '';
    }
    return Buffer.concat(parts);
  };
}

/** A push or a map becomes an array. A subscriber meets no other type that is new in RESP3. */
function toResp2(header: string): string {
  if (header.startsWith('>')) return `*${header.slice(1)}`;
  if (header.startsWith('%')) return `*${2 * parseInt(header.slice(1))}\r\n`;
  return header;
}
