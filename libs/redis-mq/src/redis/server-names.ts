import { isIP } from 'node:net';
import { checkServerIdentity, type ConnectionOptions } from 'node:tls';
import type { Cluster, ClusterNode, Redis, RedisOptions } from 'ioredis';
import { onEveryConnection } from './every-connection.js';

// Node sends no server name (SNI) in a TLS handshake unless it is given one, and ioredis gives none.

interface Endpoint {
  host?: string;
}

/** What ioredis has no hook for. The same in its versions 5 and 6. */
interface SentinelConnector {
  connectToSentinel(endpoint: Endpoint, options?: RedisOptions): Redis;
  /** Its result becomes the options of the socket to the primary, with `tls` laid over them. */
  sentinelNatResolve(endpoint: Endpoint | null): (Endpoint & ConnectionOptions) | null;
}

/** The user's own `tls` behind each that names a host, since a copy may connect to another host. */
const originals = new WeakMap<ConnectionOptions, ConnectionOptions>();

/** Makes each TLS connection of a client name its host, unless the user has given a `servername`. */
export function withServerNames<Client extends Redis | Cluster>(client: Client): Client {
  const options = client.isCluster
    ? (client as Cluster).options.redisOptions
    : (client as Redis).options;
  if (!options?.tls && !(options as RedisOptions | undefined)?.sentinelTLS) return client;
  const seeds = client.isCluster ? seedNamesOf(client as Cluster) : [];
  return onEveryConnection(client, (redis) => {
    const { sentinels, path, tls, host } = redis.options;
    if (sentinels) nameSentinelHosts(redis);
    // By now ioredis has replaced the name of a TLS profile with its options.
    else if (!path) redis.options.tls = tlsFor(tls as ConnectionOptions | undefined, host, seeds);
  });
}

function nameSentinelHosts(redis: Redis): void {
  const { connector } = redis as unknown as { connector: SentinelConnector };
  const connect = connector.connectToSentinel.bind(connector);
  const resolve = connector.sentinelNatResolve.bind(connector);
  connector.connectToSentinel = (endpoint, options) =>
    connect(endpoint, { tls: tlsFor(redis.options.sentinelTLS, endpoint.host), ...options });
  connector.sentinelNatResolve = (announced) => {
    const endpoint = resolve(announced);
    return endpoint && { servername: nameOf(endpoint.host), ...endpoint };
  };
}

function tlsFor(
  given: ConnectionOptions | undefined,
  host: string | undefined,
  seeds: string[] = [],
): ConnectionOptions | undefined {
  const tls = (given && originals.get(given)) ?? given;
  if (!tls || tls.servername !== undefined) return tls;
  const target = tls.host ?? host ?? 'localhost';
  const named = { ...tls, servername: nameOf(target) };
  originals.set(named, tls);
  if (named.servername || seeds.length === 0) return named;

  // A Cluster's nodes may announce addresses, and have a certificate only for the name that led to them.
  const check = tls.checkServerIdentity ?? checkServerIdentity;
  named.servername = seeds[0];
  named.checkServerIdentity = (_, certificate) => {
    const error = check(target, certificate);
    return error && seeds.every((name) => check(name, certificate)) ? error : undefined;
  };
  return named;
}

/** A server name is never an address, and has no final dot. */
function nameOf(host: string | undefined): string | undefined {
  return host && !isIP(host) ? host.replace(/\.$/, '') : undefined;
}

function seedNamesOf(cluster: Cluster): string[] {
  const { startupNodes } = cluster as unknown as { startupNodes: ClusterNode[] };
  return startupNodes.flatMap((node) => (typeof node === 'object' && nameOf(node.host)) || []);
}
