import type { Redis } from 'ioredis';
import type { Bytes, Dump, StoredGroup, StoredStream } from './dump.js';

type Command = [name: string, ...args: (Bytes | number)[]];

/** Writes a dump into an empty Redis, with plain commands. */
export async function load(client: Redis, keys: Dump): Promise<void> {
  const commands: Command[] = [];
  for (const [key, { string, list, hash, zset, stream, ttl }] of Object.entries(keys)) {
    if (string !== undefined) commands.push(['SET', key, string]);
    if (list) commands.push(['RPUSH', key, ...list]);
    if (hash) commands.push(['HSET', key, ...Object.entries(hash).flat()]);
    if (zset) commands.push(['ZADD', key, ...zset.flatMap(([member, score]) => [score, member])]);
    if (stream) commands.push(...writeStream(key, stream));
    if (ttl) commands.push(['PEXPIRE', key, ttl]);
  }
  await Promise.all(commands.map(([name, ...args]) => client.call(name, args.map(toArgument))));
}

function* writeStream(key: string, stream: StoredStream): Generator<Command> {
  const { entries, lastId, entriesAdded, maxDeletedId, groups } = stream;
  for (const [id, fields] of Object.entries(entries)) yield ['XADD', key, id, ...fields];
  yield ['XSETID', key, lastId, 'ENTRIESADDED', entriesAdded, 'MAXDELETEDID', maxDeletedId];
  for (const [name, group] of Object.entries(groups)) yield* writeGroup(key, name, group);
}

function* writeGroup(key: string, name: string, group: StoredGroup): Generator<Command> {
  const { lastDeliveredId, entriesRead, consumers } = group;
  yield ['XGROUP', 'CREATE', key, name, lastDeliveredId, 'ENTRIESREAD', entriesRead ?? -1];
  for (const [consumer, pending] of Object.entries(consumers)) {
    yield ['XGROUP', 'CREATECONSUMER', key, name, consumer];
    for (const [id, deliveredAt, deliveries] of pending) {
      const facts = ['TIME', deliveredAt, 'RETRYCOUNT', deliveries];
      yield ['XCLAIM', key, name, consumer, 0, id, ...facts, 'FORCE', 'JUSTID'];
    }
  }
}

const toArgument = (value: Bytes | number) =>
  typeof value === 'object' ? Buffer.from(value.base64, 'base64') : value;
