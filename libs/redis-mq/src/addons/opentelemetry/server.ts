import type { Attributes } from '@opentelemetry/api';
import type { Broker } from '../../broker/broker.js';
import { RedisBroker } from '../../broker/redis-broker.js';

/** Names the one server that holds all of `queues`. On a Cluster there may be none. */
export function serverAttributes(broker: Broker, queues: readonly string[]): Attributes {
  if (!(broker instanceof RedisBroker)) return {};
  const { connections } = broker;
  const { main } = connections;
  const isOnlyServer = main.addressOf('') === '';
  const keys = isOnlyServer ? [''] : [...new Set(queues)].map((name) => connections.key(name));
  if (new Set(keys.map((key) => main.addressOf(key))).size !== 1) return {};
  const endpoint = main.endpointOf(keys[0]!);
  return { 'server.address': endpoint?.address, 'server.port': endpoint?.port };
}
