import { Cluster, type ClusterNode, type ClusterOptions, Redis, type RedisOptions } from 'ioredis';
import { ConfigurationError } from '../message/errors.js';
import { nextTick } from '../support/real-time.js';
import { isObject } from '../support/rules.js';
import { combine, parseNodeUrls, parseUrl } from './redis-url.js';
import { withServerNames } from './server-names.js';
import { closeWhenSilent, SILENCE_LIMIT } from './silence.js';

/** An ioredis client of either kind. */
export type RedisClient = Redis | Cluster;

/** A login. With `expiresAt`, connections renew it in a third of the time left; otherwise once a minute. */
export interface Credentials {
  username?: string;
  password: string;
  expiresAt?: Date | number;
}

/** For a password that rotates. */
export interface CredentialsOption {
  /** Asked at each connect, and again while connections live. If it fails, that is an outage. */
  credentials?: () => Credentials | PromiseLike<Credentials>;
}

/**
 * How to reach Redis: a URL, ioredis options (with or without a `url`), Cluster nodes, or the app's
 * own client, which is copied and never closed or reconfigured.
 */
export type ConnectionOption =
  | string
  | (RedisOptions & CredentialsOption & { url?: string })
  | (ClusterOptions & CredentialsOption & { cluster: ClusterNode[] })
  | RedisClient;

const SENTINEL_TIMEOUT = 2_000;

/** A command is written once, on a live connection, or fails. Only the library decides to repeat one. */
const OWN_CONNECTION = {
  keyPrefix: '',
  lazyConnect: true,
  enableOfflineQueue: false,
  maxRetriesPerRequest: 0,
  autoResubscribe: false,
  enableAutoPipelining: false,
  commandTimeout: undefined,
  blockingTimeout: undefined,
  socketTimeout: undefined,
  connectTimeout: SILENCE_LIMIT,
  disconnectTimeout: 0,
  keepAlive: 15_000,
  // Leaves the old primary when Sentinel says so, and not seconds of lost writes later.
  failoverDetector: true,
  // The ready check needs INFO, which ACLs often forbid. A LOADING reply tells as much.
  enableReadyCheck: false,
  disableClientInfo: true,
  stringNumbers: false,
  protocol: 2,
  replyMapping: 'legacy',
} as const satisfies RedisOptions;

export function isClient(option: unknown): option is RedisClient {
  return isObject(option) && typeof option.duplicate === 'function';
}

export function isCluster(client: RedisClient): client is Cluster {
  return client.isCluster;
}

export function credentialsOf(client: RedisClient): CredentialsOption['credentials'] {
  const inner = isCluster(client) ? client.options.redisOptions : undefined;
  const { credentials } = { ...client.options, ...inner } as CredentialsOption;
  if (credentials === undefined || typeof credentials === 'function') return credentials;
  throw new ConfigurationError(
    '"connection.credentials" must be a function that gives { username, password }.',
  );
}

export function keyPrefixOf(client: RedisClient): string {
  const inner = isCluster(client) ? client.options.redisOptions?.keyPrefix : undefined;
  return String(client.options.keyPrefix || inner || '');
}

/** A client that holds the user's settings for others to copy. It is not connected by us. */
export function createTemplate(option: ConnectionOption): RedisClient {
  if (isClient(option)) return option;
  if (typeof option === 'string') return createTemplate({ url: option });
  if (typeof option !== 'object' || option === null || Array.isArray(option)) {
    throw new ConfigurationError('"connection" must be a URL, ioredis options or a client.');
  }
  if ('cluster' in option) return createCluster(option);
  const { url, ...rest } = option;
  const options = url === undefined ? rest : withUrl(url, rest);
  return new Redis({
    failoverDetector: true,
    // Without it, ioredis ignores `tls` beside `sentinels`.
    enableTLSForSentinelMode: Boolean(options.tls),
    ...options,
    lazyConnect: true,
  });
}

/** ioredis would let the URL win in silence, even by a part that it leaves empty. */
function withUrl(url: string, options: RedisOptions): RedisOptions {
  const merged = combine('the URL and the options of "connection"', parseUrl(url), options);
  if ([merged.host, merged.path, merged.sentinels].filter(Boolean).length < 2) return merged;
  throw new ConfigurationError('"connection" has a "url" and another address. Give one.');
}

/** ioredis would take no TLS from a node's URL, and use its login for that node alone. */
function createCluster(option: ClusterOptions & { cluster: ClusterNode[] }): Cluster {
  const { cluster, url, username, password, db, tls, ...options } = option as typeof option &
    Pick<RedisOptions, 'username' | 'password' | 'db' | 'tls'> & { url?: string };
  if (!Array.isArray(cluster) || cluster.length === 0 || url) {
    throw new ConfigurationError(
      '"connection.cluster" must list nodes, as [{ host, port }] or URLs, with no "url" beside it.',
    );
  }
  const { nodes, shared } = parseNodeUrls(cluster.filter((node) => typeof node === 'string'));
  const redisOptions = combine(
    'the nodes and the options of "connection"',
    shared,
    { username, password, db, tls },
    options.redisOptions ?? {},
  );
  if (Number(redisOptions.db ?? 0) !== 0) {
    throw new ConfigurationError('A Cluster has only database 0. Keep apps apart with "prefix".');
  }
  // A certificate names the host, which ioredis would replace by its address.
  if (redisOptions.tls) options.dnsLookup ??= (host, callback) => callback(null, host);
  const others = cluster.filter((node) => typeof node !== 'string');
  return new Cluster([...nodes, ...others], { ...options, redisOptions, lazyConnect: true });
}

/** A client of the library's own that reconnects for as long as it is open. */
export function createReconnecting(template: RedisClient, retryDelay: () => number): RedisClient {
  if (!isCluster(template)) {
    return withServerNames(
      createOwn(template, { retryStrategy: retryDelay, reconnectOnError: null }),
    );
  }
  const { enableOfflineQueue: _, ...nodeOptions } = OWN_CONNECTION;
  const cluster = template.duplicate([], {
    keyPrefix: '',
    lazyConnect: true,
    enableOfflineQueue: false,
    enableAutoPipelining: false,
    scaleReads: 'master',
    retryDelayOnFailover: 0,
    retryDelayOnClusterDown: 0,
    maxRedirections: 5,
    clusterRetryStrategy: retryDelay,
    redisOptions: { ...template.options.redisOptions, ...nodeOptions },
  });
  withServerNames(cluster);
  return onRealTicks(cluster).on('+node', (node: Redis) => onRealTicks(closeWhenSilent(node)));
}

/** A connection of the library's own to the same server as `template`. */
export function createOwn(template: Redis, options: RedisOptions): Redis {
  const own = { ...OWN_CONNECTION, ...sentinelOptionsOf(template), ...options };
  return onRealTicks(closeWhenSilent(leaveSentinelsOnClose(template.duplicate(own))));
}

/** A Sentinel that accepts and never answers is passed over, and the one that answered last is asked first. */
function sentinelOptionsOf(template: Redis): RedisOptions {
  const { sentinels, sentinelCommandTimeout = SENTINEL_TIMEOUT } = template.options;
  const { connector } = template as unknown as { connector: { sentinelIterator?: RedisOptions } };
  return sentinels
    ? { sentinelCommandTimeout, sentinels: connector.sentinelIterator?.sentinels ?? sentinels }
    : {};
}

const nextTickAtLoad: unknown = Reflect.get(process, 'nextTick');

/** ioredis connects and reports its status through `process.nextTick`, which jest's fake timers stop. */
function onRealTicks<Client extends RedisClient>(client: Client): Client {
  const methods = client as unknown as Record<string, (...args: unknown[]) => unknown>;
  for (const name of ['connect', 'setStatus']) {
    const method = methods[name]!.bind(client);
    methods[name] = (...args) => {
      const current: unknown = Reflect.get(process, 'nextTick');
      if (current === nextTickAtLoad) return method(...args);
      process.nextTick = nextTick;
      try {
        return method(...args);
      } finally {
        Reflect.set(process, 'nextTick', current);
      }
    };
  }
  return client;
}

/**
 * ioredis keeps listening to the Sentinels after a connection has closed. If they announce a failover while it asks
 * them for the primary, it takes that as an order to close, and never connects again.
 */
function leaveSentinelsOnClose(redis: Redis): Redis {
  const { connector } = redis as unknown as {
    connector: { failoverDetector?: { cleanup(): void } };
  };
  return redis.on('close', () => connector.failoverDetector?.cleanup());
}

/** A client for the app's own commands: ioredis as it comes, under the module's prefix. */
export function createAppClient(template: RedisClient, keyPrefix: string): RedisClient {
  const client = isCluster(template)
    ? template.duplicate([], { keyPrefix, lazyConnect: true })
    : leaveSentinelsOnClose(
        template.duplicate({ ...sentinelOptionsOf(template), keyPrefix, lazyConnect: true }),
      );
  return withServerNames(client);
}
