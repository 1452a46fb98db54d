import { ConfigurationError } from '../message/errors.js';
import type { EventBus } from '../message/events.js';
import { isTransient, isReplyError, RedisReplyError } from './errors.js';
import { probe } from './lua.generated.js';
import type { SharedConnection } from './shared-connection.js';
import { Script } from './script.js';

/**
 * Throws if the server can never work as configured.
 * An unreachable server passes: it may only be late, and is checked when it comes.
 */
export async function checkServer(connection: SharedConnection, events: EventBus): Promise<void> {
  try {
    await connection.run(Script.of(probe), []);
    await checkEviction(connection, events);
  } catch (error) {
    const cause =
      !connection.isUp && connection.lastError instanceof RedisReplyError
        ? connection.lastError
        : error;
    if (!isTransient(cause)) throw new ConfigurationError(explain(cause as Error));
    const stop = connection.watch((state) => {
      if (state === 'down') return;
      stop();
      checkServer(connection, events).catch((late: Error) =>
        events.emit({ type: 'fault', subject: 'Redis', error: late }),
      );
    });
  }
}

function explain(error: Error): string {
  if (isReplyError(error, 'WRONGPASS', 'NOAUTH')) {
    return `Redis refused the login (${error.code}). Check the user name and password in "connection".`;
  }
  if (error.message.includes('Error compiling script')) {
    return 'This Redis is too old. nestjs-redis-mq needs Redis 7.0 or later, or Valkey.';
  }
  return `Redis refused the start-up check: ${error.message}. Check "connection" and the user's ACL.`;
}

async function checkEviction(connection: SharedConnection, events: EventBus): Promise<void> {
  // INFO is often forbidden, and then there is nothing to report.
  const reports = await Promise.allSettled(
    connection.primaries().map((node) => connection.call<Buffer>('info', ['memory'], node)),
  );
  const text = reports.map((report) => (report.status === 'fulfilled' ? report.value : '')).join();
  const policy = /^maxmemory_policy:(allkeys-\S+)/m.exec(text)?.[1];
  if (!policy) return;
  events.warn(
    `Redis has maxmemory-policy ${policy}, which deletes whole queues when memory is full. Set it to noeviction.`,
  );
}
