import { readFileSync } from 'node:fs';
import type { ConnectionOptions } from 'node:tls';
import type { RedisOptions } from 'ioredis';
import { toError } from '../../message/errors.js';
import type { ConnectionOption } from '../../redis/client-factory.js';
import { parseNodeUrls, UrlError } from '../../redis/redis-url.js';
import { UsageError } from './failure.js';
import { flag, type Parser, text, value, type Values } from './options.js';
import { duration } from './times.js';

const file: Parser<Buffer> = (path, name) => {
  try {
    return readFileSync(path);
  } catch (error) {
    throw new UsageError(`${name}: ${toError(error).message}`);
  }
};

export const connectionOptions = {
  url: value('url', 'Default: $REDIS_URL, or else redis://127.0.0.1:6379', text, 'u'),
  prefix: value('text', "The module's prefix. Default: $REDIS_MQ_PREFIX", (given) => given),
  cluster: flag('The URL is a Cluster node, or several with commas between'),
  sentinel: value('name', 'The URL is a Sentinel, or several, watching this primary', text),
  sharded: flag('The module has shardedPubSub'),
  tlsCa: value('file', 'The authority to trust, for rediss://', file),
  tlsCert: value('file', 'A client certificate', file),
  tlsKey: value('file', 'Its private key', file),
  connectTimeout: value('duration', 'Default: 5s', duration),
};

export type ConnectionValues = Values<typeof connectionOptions>;

/** How to reach Redis, and a name for it that holds no password. */
export function readConnection(
  options: ConnectionValues,
  env: NodeJS.ProcessEnv,
): { connection: ConnectionOption; address: string } {
  const { cluster, sentinel } = options;
  if (cluster && sentinel) throw new UsageError('Give --cluster or --sentinel, not both.');
  const given = (options.url ?? env.REDIS_URL ?? 'redis://127.0.0.1:6379').trim();
  const isSocket = given.startsWith('/') && !cluster && !sentinel;
  if (isSocket) {
    return { connection: { url: given, tls: tlsOf({}, options) }, address: given.split('?')[0]! };
  }

  const { nodes: addresses, shared } = readUrls(given);
  const nodes = addresses.map(({ host, port = sentinel ? 26379 : 6379 }) => ({ host, port }));
  const address = nodes
    .map(({ host, port }) => (host?.includes(':') ? `[${host}]:${port}` : `${host}:${port}`))
    .join(',');
  const login = { ...shared, tls: tlsOf(shared, options) };

  if (cluster) return { connection: { cluster: nodes, redisOptions: login }, address };
  if (sentinel) {
    const connection: RedisOptions = {
      ...login,
      name: sentinel,
      sentinels: nodes,
      sentinelPassword: env.REDIS_SENTINEL_PASSWORD,
      sentinelTLS: login.tls,
    };
    return { connection, address };
  }
  if (nodes.length > 1) throw new UsageError('Several addresses need --cluster or --sentinel.');
  return { connection: { ...login, ...nodes[0] }, address };
}

/** Addresses after the first may be bare, as `host:port`. A password may hold a comma. */
function readUrls(given: string): ReturnType<typeof parseNodeUrls> {
  try {
    const parsed = parseNodeUrls(given.split(/,\s*(?=rediss?:\/\/|[^@]*$)/));
    if (parsed.nodes.every(({ host }) => host)) return parsed;
    throw new UrlError('It names no host.');
  } catch (error) {
    if (!(error instanceof UrlError)) throw new UsageError(toError(error).message);
    throw new UsageError('--url or $REDIS_URL is not a Redis URL.', [error.reason]);
  }
}

function tlsOf({ tls }: RedisOptions, options: ConnectionValues): ConnectionOptions | undefined {
  const { tlsCa: ca, tlsCert: cert, tlsKey: key } = options;
  if (tls) return { ca, cert, key };
  if (ca ?? cert ?? key) throw new UsageError('The --tls options need a rediss:// URL.');
  return undefined;
}
