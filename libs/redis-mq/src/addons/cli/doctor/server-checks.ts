import type { Redis } from 'ioredis';
import { isTransient } from '../../../redis/errors.js';
import type { SharedConnection } from '../../../redis/shared-connection.js';
import type { Client } from '../client.js';
import { type Finding, type Verdict, verdict } from './finding.js';

/** The fields of INFO, and the `save` setting if CONFIG is allowed. */
type Facts = Partial<Record<string, string>>;

const NEARLY_FULL = 0.9;

const CHECKS: Record<string, (facts: Facts) => Verdict | undefined> = {
  version,
  role,
  eviction,
  memory,
  persistence,
};

export async function checkServers({ redis, address }: Client): Promise<Finding[]> {
  const { main } = redis.connections;
  const nodes = main.primaries();
  const findings = nodes.map(async (node): Promise<Finding[]> => {
    const subject = nodes.length > 1 ? `${node.options.host}:${node.options.port}` : address;
    const facts = await factsOf(main, node);
    if (!facts) {
      const message =
        'INFO is forbidden, so version, eviction, memory and persistence are unchecked.';
      return [
        { check: 'server', subject, ...verdict('unknown', message, 'Use a login with +info.') },
      ];
    }
    return Object.entries(CHECKS).flatMap(([check, judge]) => {
      const found = judge(facts);
      return found ? { check, subject, ...found } : [];
    });
  });
  return (await Promise.all(findings)).flat();
}

async function factsOf(connection: SharedConnection, node: Redis): Promise<Facts | undefined> {
  const ifAllowed = <Reply>(command: string, ...args: string[]): Promise<Reply | undefined> =>
    connection.call<Reply>(command, args, node).catch((error: unknown) => {
      if (isTransient(error)) throw error;
      return undefined;
    });
  const info = await ifAllowed<Buffer>('info');
  if (!info) return undefined;
  const save = await ifAllowed<Buffer[]>('config', 'GET', 'save');
  const fields = [...info.toString().matchAll(/^(\w+):(.*)$/gm)];
  return {
    ...Object.fromEntries(fields.map(([, name, value]) => [name, value])),
    save: save?.[1]?.toString(),
  };
}

function version({ redis_version = '', valkey_version }: Facts): Verdict {
  if (valkey_version) return verdict('ok', `Valkey ${valkey_version}.`);
  if (parseInt(redis_version) >= 7) return verdict('ok', `Redis ${redis_version}.`);
  return verdict(
    'problem',
    `Redis ${redis_version} is too old.`,
    'Use Redis 7.0 or later, or Valkey.',
  );
}

function role(facts: Facts): Verdict | undefined {
  if (facts.role !== 'slave') return undefined;
  return verdict('problem', 'This is a replica, which refuses sends.', 'Connect to its primary.');
}

function eviction({ maxmemory_policy: policy, maxmemory }: Facts): Verdict {
  if (policy === undefined) return verdict('unknown', 'The server does not tell its policy.');
  if (policy === 'noeviction') return verdict('ok', 'noeviction.');
  const deletesQueues = policy.startsWith('allkeys');
  const loss = deletesQueues ? 'whole queues' : 'deduplication ids, rate limits and send receipts';
  const hasLimit = Number(maxmemory) > 0;
  return verdict(
    deletesQueues && hasLimit ? 'problem' : 'warning',
    `${policy} deletes ${loss} ${hasLimit ? 'when memory is full' : 'once maxmemory is set and reached'}.`,
    'Set maxmemory-policy to noeviction.',
  );
}

function memory({ used_memory, used_memory_human, maxmemory, maxmemory_human }: Facts): Verdict {
  if (!Number(maxmemory)) return verdict('ok', `${used_memory_human} used, with no limit.`);
  const share = Number(used_memory) / Number(maxmemory);
  const message = `${used_memory_human} of ${maxmemory_human} used.`;
  if (share < NEARLY_FULL) return verdict('ok', message);
  const advice = 'At the limit, sends are refused. Drain a backlog, purge, or raise maxmemory.';
  return verdict(share < 1 ? 'warning' : 'problem', message, advice);
}

function persistence(facts: Facts): Verdict {
  const { aof_enabled, aof_last_write_status, rdb_last_bgsave_status, save } = facts;
  if (aof_last_write_status === 'err' || rdb_last_bgsave_status === 'err') {
    return verdict('problem', 'The last write to disk failed.', "See Redis's log, and its disk.");
  }
  if (aof_enabled === undefined)
    return verdict('unknown', 'The server does not tell what it saves.');
  if (aof_enabled === '1') return verdict('ok', 'The append-only file is on.');
  const advice = 'Set appendonly to yes.';
  return save === ''
    ? verdict('problem', 'Nothing is saved, so a restart loses every queue.', advice)
    : verdict(
        'warning',
        'No append-only file, so a crash loses all since the last snapshot.',
        advice,
      );
}
