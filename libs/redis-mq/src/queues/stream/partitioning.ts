import type { Destination } from '../../engine/producer/writer.js';
import type { Contract } from '../../message/contract.js';
import { ConfigurationError } from '../../message/errors.js';
import { slotOf } from '../../redis/slot.js';

/** One of the Redis streams that make up a stream. */
export interface Partition {
  readonly name: string;
  readonly idPrefix: string;
}

export function partitionsOf(stream: string, partitions: number | undefined): Partition[] {
  if (partitions === undefined) return [{ name: stream, idPrefix: '' }];
  return Array.from({ length: partitions }, (_, at) => ({
    name: `${stream}:${at}`,
    idPrefix: idPrefix(at, partitions),
  }));
}

const routes = new WeakMap<Contract, { destinations: Destination[]; next: number }>();

/** Hashes as Redis Cluster does, which every language has. Messages with no key go round-robin. */
export function destinationOf(contract: Contract, key: string | undefined): Destination {
  const { kind, name: stream, partitions: parts } = contract;
  if (parts === undefined) return contract;
  if (!routes.has(contract)) {
    const destinations = partitionsOf(stream, parts).map(({ name, idPrefix }) => ({
      kind,
      name,
      partOf: { name: stream, parts, idPrefix },
    }));
    routes.set(contract, { destinations, next: Math.floor(Math.random() * parts) });
  }
  const route = routes.get(contract)!;
  return route.destinations[(key === undefined ? route.next++ : slotOf(key)) % parts]!;
}

// Entry ids repeat across the partitions of a stream, so users see them as '<partition>/<id>'.

/** What goes before the ids of one partition. */
export function idPrefix(partition: number, partitions: number = 1): string {
  return partitions === 1 ? '' : `${partition}/`;
}

/** Splits an id into its partition, if it names one, and the rest. */
export function splitId(id: string): [partition: number | undefined, plain: string] {
  const [, partition, plain = id] = /^(\d+)\/(.+)$/.exec(id) ?? [];
  return [partition === undefined ? undefined : Number(partition), plain];
}

/** The plain ids of each partition. */
export function splitByPartition(ids: readonly string[], partitions: number): string[][] {
  if (partitions === 1) return [[...ids]];
  const split = Array.from({ length: partitions }, (): string[] => []);
  for (const id of ids) {
    const [partition = -1, plain] = splitId(id);
    const own = split[partition];
    if (!own) throw new ConfigurationError(`"${id}" names no partition. Write '<partition>/<id>'.`);
    own.push(plain);
  }
  return split;
}
