import type { Drivers } from '../engine/driver.js';
import { report } from '../engine/ledger/inspector.js';
import type { Ledger } from '../engine/ledger/ledger.js';
import type { QueueAddress } from '../engine/ledger/queue.js';
import type { RedisQueue } from '../engine/ledger/redis-queue.js';
import { ConfigurationError } from '../message/errors.js';
import { StreamAdmin } from '../queues/stream/stream-admin.js';
import { isCommandRefused } from '../redis/errors.js';
import { escapeGlob } from '../redis/keys.js';
import { letterListOf } from './dead-letter-sources.js';

/** What stands in the way of removing a queue. */
export interface Use {
  workers: number;
  /** Messages that are unfinished or dead. */
  messages: number;
}

export function refuseIfInUse(name: string, { workers, messages }: Use): void {
  if (workers + messages === 0) return;
  const found = workers > 0 ? 'live workers' : `unfinished messages or dead letters: ${messages}`;
  throw new ConfigurationError(`"${name}" has ${found}. To remove it all the same, force it.`);
}

/** Deletes a queue, or one group of a stream, with every key of the library for it. Gives whether it existed. */
export async function removeQueue(
  redis: Drivers,
  address: QueueAddress,
  force: boolean,
): Promise<boolean> {
  const { name, group } = address;
  const queuesOf = (each: QueueAddress): Promise<RedisQueue[]> =>
    redis.drivers[each.kind].queues(each);
  const parts = await queuesOf(address);
  for (const part of parts) await part.assertOwn();
  const groups = new Set((await Promise.all(parts.map((part) => part.groups()))).flat());
  const exist = await Promise.all(parts.map((part) => part.exists()));
  const existed = group === undefined ? exist.includes(true) : groups.has(group);
  const readers = group === undefined && groups.size > 0 ? [...groups] : [group];
  const queues = (
    await Promise.all(readers.map((each) => queuesOf({ ...address, group: each })))
  ).flat();
  const lists = queues.map(({ ledger }) => letterListOf(ledger));
  const listQueues = (await Promise.all(lists.map((list) => queuesOf(list)))).flat();

  // With its groups gone, the history of a stream counts as waiting. More than this has come since the check.
  const history = groups.size > 0 ? await Promise.all(parts.map(lengthOf)) : [];
  if (!force && existed)
    refuseIfInUse(name, await useOf([...queues, ...listQueues], group === undefined));

  for (const { ledger } of queues)
    if (ledger.group) await new StreamAdmin(ledger.queue).destroyGroup(ledger.group, force);
  const removing = [...listQueues, ...(group === undefined ? parts : [])];
  for (const queue of removing) {
    const isRemoved = await queue.remove(force ? undefined : (history[parts.indexOf(queue)] ?? 0));
    if (!isRemoved) refuseIfInUse(name, { workers: 0, messages: 1 });
  }
  if (group === undefined) for (const { ledger } of parts) await deleteExpiring(ledger);
  if (parts[0]!.ledger.queue.name !== name) {
    // A partitioned stream has its mark, and the rate limits of its groups, under its own name.
    const ledgers = readers.flatMap((each) =>
      redis.drivers.stream.ledgersOf({ kind: 'stream', name }, each),
    );
    const mark = group === undefined ? [redis.connections.key(name)] : [];
    await redis.connections.main.call('unlink', [
      ...mark,
      ...ledgers.map((each) => each.keyOf('rate')),
    ]);
  }
  await redis.catalog.forget([
    address,
    ...readers.map((each) => ({ ...address, group: each })),
    ...lists,
  ]);
  if (group === undefined) await redis.janitor.forget(address.kind, name);
  return existed;
}

async function lengthOf({ ledger }: RedisQueue): Promise<number> {
  return (await new StreamAdmin(ledger.queue).describe()).length;
}

/** @param isWhole Whether the delayed sends and broadcast readers of a stream count too. */
async function useOf(queues: RedisQueue[], isWhole: boolean): Promise<Use> {
  const use = { workers: 0, messages: 0 };
  for (const { ledger } of queues) {
    const { waiting, active, retrying, dead, delayedSends, workers } = await report(ledger);
    const broadcasts = isWhole
      ? await ledger.queue.connection.call<number>('hlen', [ledger.keyOf('readers')])
      : 0;
    use.workers += workers.length + broadcasts;
    use.messages += waiting + active + retrying + dead + (isWhole ? delayedSends : 0);
  }
  return use;
}

/** Receipts, deduplication ids and wake-ups have names that no script knows. Where SCAN is refused, they expire. */
async function deleteExpiring({ queue: { connection, key, prefix } }: Ledger): Promise<void> {
  const isExpiring = (found: Buffer): boolean =>
    /^(seen|receipt|wake):/.test(found.toString().slice(prefix.length));
  let cursor = '0';
  try {
    do {
      const args = [cursor, 'MATCH', `${escapeGlob(prefix)}*`, 'COUNT', 1_000];
      const [next, keys] = await connection.call<[Buffer, Buffer[]]>(
        'scan',
        args,
        connection.nodeOf(key),
      );
      if (keys.some(isExpiring)) await connection.call('unlink', keys.filter(isExpiring));
      cursor = next.toString();
    } while (cursor !== '0');
  } catch (error) {
    if (!isCommandRefused(error)) throw error;
  }
}
