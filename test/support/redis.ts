import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { afterAll, beforeAll, beforeEach } from '@jest/globals';
import { Redis } from 'ioredis';
import { type RedisServer, startRedis } from '../../scripts/redis-server.mjs';

/** Its fields are set in `beforeAll`: read them inside tests and hooks. */
export interface TestRedis {
  url: string;
  port: number;
  client: Redis;
  /** The process, to kill or restart. */
  server: RedisServer;
  /** Runs the real redis-cli and gives its output, less the last newline. */
  cli(...args: (string | number)[]): Promise<string>;
}

/** Gives the enclosing file or `describe` a Redis of its own, empty at the start of each test. */
export function useRedis(args: string[] = []): TestRedis {
  const password = args.includes('--requirepass')
    ? args[args.indexOf('--requirepass') + 1]
    : undefined;

  const redis = {
    async cli(...command) {
      const { stdout } = await promisify(execFile)(
        redis.server.cliPath,
        ['-p', redis.port, ...command].map(String),
        { env: { REDISCLI_AUTH: password } },
      );
      return stdout.replace(/\n$/, '');
    },
  } as TestRedis;

  beforeAll(async () => {
    redis.server = await startRedis({ args });
    redis.url = redis.server.url;
    redis.port = redis.server.port;
    // The ready check sends INFO, which a test may have renamed away.
    redis.client = new Redis(redis.url, { password, enableReadyCheck: !args.includes('INFO') });
    // Tests restart the server on purpose. A command that fails still rejects.
    redis.client.on('error', () => {});
  });

  beforeEach(() => redis.client.flushall());

  afterAll(async () => {
    redis.client?.disconnect();
    await redis.server?.stop();
  });

  return redis;
}
