import { ConfigurationError } from '../message/errors.js';
import type { EventBus } from '../message/events.js';
import type { Connections } from './connections.js';
import { areScriptsOff, isTransient, isReplyError, RedisReplyError } from './errors.js';
import { probe } from './lua.generated.js';
import type { SharedConnection } from './shared-connection.js';

/**
 * Throws if the server can never work as configured.
 * An unreachable server passes: it may only be late, and is checked when it comes.
 */
export async function checkServer(
  connections: Connections,
  events: EventBus,
  usesWait: boolean,
): Promise<void> {
  const connection = connections.main;
  try {
    await checkScripts(connection, connections.key('mq:probe'));
    if (usesWait) await checkWait(connection);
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
      checkServer(connections, events, usesWait).catch((late: Error) =>
        events.fault('Redis', late),
      );
    });
  }
}

/** Some servers run no script without a key, and some users may touch none but those of their queues. */
async function checkScripts(connection: SharedConnection, key: string): Promise<void> {
  try {
    await connection.run(probe, []);
  } catch (withNoKey) {
    if (isTransient(withNoKey)) throw withNoKey;
    await connection.run(probe, [key]).catch((withKey: Error) => {
      const isKeyForbidden = isReplyError(withKey, 'NOPERM') && mentionsKeys(withKey);
      if (!isKeyForbidden) throw withKey;
      const wasKeyMissing = !isReplyError(withNoKey, 'NOPERM') && mentionsKeys(withNoKey);
      if (!wasKeyMissing) throw withNoKey;
    });
  }
}

function mentionsKeys(error: unknown): boolean {
  return /\bkeys?\b/i.test(String(error));
}

async function checkWait(connection: SharedConnection): Promise<void> {
  await connection.call('wait', [0, 1], connection.primaries()[0]).catch((error: Error) => {
    if (isTransient(error)) throw error;
    throw new ConfigurationError(
      `"waitForReplicas" needs WAIT, which this Redis refuses: ${error.message}`,
    );
  });
}

function explain(error: Error): string {
  if (error instanceof ConfigurationError) return error.message;
  if (isReplyError(error, 'WRONGPASS', 'NOAUTH')) {
    return `Redis refused the login (${error.code}). Check the user name and password in "connection".`;
  }
  // A server that does not know a command quotes its arguments.
  const reply = error.message.replace(/, with args beginning.*/s, '');
  if (areScriptsOff(error)) {
    return `Scripts are turned off on this server, or for this user (${reply}). nestjs-redis-mq needs EVAL and EVALSHA. If the server is a Sentinel, list it in "sentinels".`;
  }
  if (isReplyError(error, 'ERR') && (error.isMidScript || /script|eval|lua/i.test(error.message))) {
    return `This server cannot run the library's Lua scripts (${reply}). It is too old, or is not Redis: nestjs-redis-mq needs Redis 7.0 or later, or Valkey.`;
  }
  return `Redis refused the start-up check: ${reply}. Check "connection" and the user's ACL.`;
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
