// This library's microservice transport.
import { RedisStreamsClient, RedisStreamsServer } from 'nestjs-redis-mq/transport';
import { connect, listen } from './microservice.mjs';

const connection = (port) => `redis://127.0.0.1:${port}`;

export const asker = ({ port, queue }) =>
  connect(new RedisStreamsClient({ connection: connection(port) }), queue);

export function consumer(setup, handle) {
  const strategy = new RedisStreamsServer({ connection: connection(setup.port), group: 'bench' });
  return listen({ strategy }, setup, handle);
}
