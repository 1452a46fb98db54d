import { ConfigurationError } from './errors.js';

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
