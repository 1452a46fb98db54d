// Nest's own Redis transport, which is pub/sub.
import { ClientProxyFactory, Transport } from '@nestjs/microservices';
import { connect, listen } from './microservice.mjs';

const transport = (port) => ({
  transport: Transport.REDIS,
  options: { host: '127.0.0.1', port, enableAutoPipelining: true },
});

export const producer = ({ port, queue }) =>
  connect(ClientProxyFactory.create(transport(port)), queue);
export const asker = producer;
export const consumer = (setup, handle) => listen(transport(setup.port), setup, handle);
