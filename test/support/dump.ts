import { isUtf8 } from 'node:buffer';
import type { Redis } from 'ioredis';
import { lastingKeys } from './keys.js';

/** Text as it is, and anything that is not UTF-8 in base64. */
export type Bytes = string | { base64: string };

export interface StoredGroup {
  lastDeliveredId: string;
  entriesRead: number | null;
  /** The pending entries of each consumer. */
  consumers: Record<string, [id: string, deliveredAt: number, deliveries: number][]>;
}

export interface StoredStream {
  entries: Record<string, Bytes[]>;
  lastId: string;
  entriesAdded: number;
  maxDeletedId: string;
  groups: Record<string, StoredGroup>;
}

/** One key. The property that is set names its type. */
export interface StoredKey {
  string?: Bytes;
  list?: Bytes[];
  hash?: Record<string, Bytes>;
  zset?: [member: Bytes, score: string][];
  stream?: StoredStream;
  /** The milliseconds that it had left, so that it is still there whenever it is loaded. */
  ttl?: number;
}

export type Dump = Record<string, StoredKey>;

/** Reads every key, in a form that a person can review and any server version can load. */
export async function dump(client: Redis): Promise<Dump> {
  const keys: Dump = {};
  for (const key of (await lastingKeys(client)).sort()) {
    const ttl = await client.pttl(key);
    keys[key] = { ...(await read(client, key)), ...(ttl > 0 && { ttl }) };
  }
  return keys;
}

async function read(client: Redis, key: string): Promise<StoredKey> {
  const type = await client.type(key);
  if (type === 'string') return { string: show((await client.getBuffer(key))!) };
  if (type === 'list') return { list: (await client.lrangeBuffer(key, 0, -1)).map(show) };
  if (type === 'stream') return { stream: await readStream(client, key) };
  if (type === 'hash') {
    const fields = Object.entries(await client.hgetallBuffer(key)).sort();
    return { hash: Object.fromEntries(fields.map(([name, value]) => [name, show(value)])) };
  }
  if (type === 'zset') {
    const flat = await client.zrangeBuffer(key, '0', '-1', 'WITHSCORES');
    return { zset: pairs(flat).map(([member, score]) => [show(member), String(score)]) };
  }
  throw new Error(`"${key}" is a ${type}, which a dump cannot hold.`);
}

async function readStream(client: Redis, key: string): Promise<StoredStream> {
  const info = toObject(await client.xinfo('STREAM', key, 'FULL', 'COUNT', 0));
  const entries = await client.xrangeBuffer(key, '-', '+');
  return {
    entries: Object.fromEntries(entries.map(([id, fields]) => [String(id), fields.map(show)])),
    lastId: info['last-generated-id'],
    entriesAdded: info['entries-added'],
    maxDeletedId: info['max-deleted-entry-id'],
    groups: byName(info.groups, (group) => ({
      lastDeliveredId: group['last-delivered-id'],
      entriesRead: group['entries-read'],
      consumers: byName(group.consumers, (consumer) => consumer.pending),
    })),
  };
}

const show = (data: Buffer): Bytes =>
  isUtf8(data) ? data.toString() : { base64: data.toString('base64') };

const pairs = <Item>(flat: Item[]) =>
  flat.flatMap((item, at) => (at % 2 ? [] : [[item, flat[at + 1]!] as const]));

const toObject = (flat: any): Record<string, any> => Object.fromEntries(pairs(flat));

const byName = <Value>(replies: unknown[], pick: (info: Record<string, any>) => Value) =>
  Object.fromEntries(replies.map(toObject).map((info) => [info.name, pick(info)]));
