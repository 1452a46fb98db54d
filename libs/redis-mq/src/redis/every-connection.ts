import type { Cluster, Redis, RedisOptions } from 'ioredis';

/**
 * Calls `prepare` for each connection of a client that has not connected yet, and of all its
 * copies, before that connection opens. A Cluster has one for each node.
 */
export function onEveryConnection<Client extends Redis | Cluster>(
  client: Client,
  prepare: (redis: Redis) => void,
): Client {
  if (client.isCluster) onEveryNode(client as Cluster, prepare);
  else onEveryCopy(client as Redis, prepare);
  return client;
}

function onEveryNode(cluster: Cluster, prepare: (redis: Redis) => void): void {
  const duplicate = cluster.duplicate.bind(cluster);
  cluster.duplicate = (...args) => onEveryConnection(duplicate(...args), prepare);
  cluster.on('+node', (node: Redis) => onEveryCopy(node, prepare));
}

function onEveryCopy(redis: Redis, prepare: (redis: Redis) => void): void {
  const duplicate = redis.duplicate.bind(redis);
  redis.duplicate = ((options?: RedisOptions) => {
    const copy = onEveryConnection(duplicate({ ...options, lazyConnect: true }), prepare);
    if (!(options?.lazyConnect ?? redis.options.lazyConnect)) copy.connect().catch(() => {});
    return copy;
  }) as Redis['duplicate'];
  prepare(redis);
}
