// A loopback proxy in a process of its own that holds each request for a millisecond.
import { connect, createServer } from 'node:net';

const DELAY = 1;

const server = createServer({ noDelay: true }, (client) => {
  const redis = connect({ port: Number(process.argv[2]), host: '127.0.0.1', noDelay: true });
  client.on('data', (chunk) => setTimeout(() => redis.write(chunk), DELAY));
  client.on('close', () => setTimeout(() => redis.destroy(), DELAY)).on('error', () => {});
  redis.on('error', () => {}).pipe(client);
});
server.listen(0, '127.0.0.1', () => process.send(server.address().port));
process.on('disconnect', () => process.exit());
