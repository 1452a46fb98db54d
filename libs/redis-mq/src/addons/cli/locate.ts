import { type Target, targetOf } from '../../admin/target.js';
import { groupsOf, type QueueAddress } from '../../engine/ledger/queue.js';
import { DURABLE_KINDS, type DurableKind, isGroupless, KINDS } from '../../message/kinds.js';
import { readPartitionMark } from '../../queues/stream/partitions.js';
import type { Client } from './client.js';
import { EXIT, Failure, UsageError } from './failure.js';
import { choice, refuse, text, value, type Values } from './options.js';

const MOST_SUGGESTIONS = 20;

export const KIND_HELP = 'Needed only where Redis cannot tell';

export const queueOptions = {
  group: value('name', "A stream's group, if it has several", text, 'g'),
  kind: choice(DURABLE_KINDS, KIND_HELP),
};

type QueueValues = Values<typeof queueOptions>;

/** A queue, as `--json`, the admin and a sentence each name it. */
interface Located {
  address: QueueAddress;
  target: Target;
  label: string;
}

/** Works out what a name is. With `kind`, the queue need not exist yet. */
export async function locate(
  client: Client,
  name: string,
  kind: DurableKind | undefined,
  ifUnknown = 'For a queue that is empty, add --kind.',
): Promise<{ kind: DurableKind; partitions?: number }> {
  const { connections } = client.redis;
  const key = connections.key(name);
  const partitions = await readPartitionMark(connections.main, key);
  const type = partitions ? 'stream' : String(await connections.main.call<Buffer>('type', [key]));
  if (type === 'none') {
    return { kind: kind ?? (await kindInCatalog(client, name, ifUnknown)) };
  }
  const found = DURABLE_KINDS.find((each) => KINDS[each].redisType === type);
  if (!found) throw new Failure(`The key "${key}" holds a ${type}, which is no queue.`);
  if (kind && kind !== found) {
    throw new UsageError(`"${name}" is a ${KINDS[found].noun}, not a ${KINDS[kind].noun}.`);
  }
  for (const queue of await client.redis.queues({ kind: found, name })) await queue.assertOwn();
  return { kind: found, partitions };
}

/** The group that was named, or else each group, or else the queue as it is. */
export async function locateAll(
  client: Client,
  name: string,
  { kind, group }: QueueValues,
): Promise<QueueAddress[]> {
  const queue = { kind: (await locate(client, name, kind)).kind, name };
  if (!KINDS[queue.kind].hasGroups) {
    refuse({ group }, `is for streams, and "${name}" is a ${KINDS[queue.kind].noun}`);
    return [queue];
  }
  const groups = await groupsOf(await client.redis.queues(queue));
  if (group === undefined) {
    return groups.length > 0 ? groups.map((each) => ({ ...queue, group: each })) : [queue];
  }
  if (groups.includes(group)) return [{ ...queue, group }];
  const others = groups.length > 0 ? ' It has:' : '';
  throw new Failure(`The stream "${name}" has no group "${group}".${others}`, EXIT.failed, groups);
}

/** One queue to look at, which may be a stream with no group. */
export async function locateOne(
  client: Client,
  name: string,
  options: QueueValues,
): Promise<Located> {
  const all = await locateAll(client, name, options);
  if (all.length === 1) return located(all[0]!);
  const choices = all.map(({ group }) => `--group ${group}`);
  throw new UsageError(`The stream "${name}" has ${all.length} groups. Choose one:`, choices);
}

/** One queue that handlers read: any but a stream with no group. */
export async function locateTarget(
  client: Client,
  name: string,
  options: QueueValues,
): Promise<Located> {
  const queue = await locateOne(client, name, options);
  if (isGroupless(queue.address)) throw new Failure(`The stream "${name}" has no group.`);
  return queue;
}

export function located(address: QueueAddress): Located {
  return { address, target: targetOf(address), label: labelOf(address) };
}

export function labelOf({ name, group }: QueueAddress): string {
  return group === undefined ? name : `${name} (group ${group})`;
}

/** Where to look when no queue turns up. */
export function prefixHint({ address, redis }: Client): string {
  const { prefix } = redis.settings;
  return prefix
    ? `Looked at ${address} under the prefix "${prefix}".`
    : `Looked at ${address}. If the module has a prefix, add --prefix.`;
}

/** Redis drops an empty key, so only the catalog remembers what it was. */
async function kindInCatalog(
  client: Client,
  name: string,
  ifUnknown: string,
): Promise<DurableKind> {
  const known = await client.redis.catalog.list();
  const kinds = [...new Set(known.filter((each) => each.name === name).map((each) => each.kind))];
  if (kinds.length === 1) return kinds[0]!;
  if (kinds.length > 1) {
    const choices = kinds.map((kind) => `--kind ${kind}`);
    throw new UsageError(`"${name}" has been more than one kind of queue. Choose one:`, choices);
  }
  const isAlike = (other: string): number =>
    Number(other.toLowerCase().includes(name.toLowerCase()));
  const names = [...new Set(known.map((each) => each.name))]
    .sort((a, b) => isAlike(b) - isAlike(a) || a.localeCompare(b))
    .map((each, at) => (at < MOST_SUGGESTIONS ? each : '…'))
    .slice(0, MOST_SUGGESTIONS + 1);
  throw new Failure(`There is no queue named "${name}".`, EXIT.failed, [
    names.length > 0 ? `In use: ${names.join(', ')}` : prefixHint(client),
    ifUnknown,
  ]);
}
