// Unpacks another server from Debian's packages and prints its path:
//   REDIS_SERVER_BIN=$(node scripts/other-server.mjs valkey-newest) npm test
import { join } from 'node:path';
import { unpackPackages } from './debian-packages.mjs';

const NEWEST = { suite: 'sid', standalone: true };
const SERVERS = new Map([
  ['valkey-newest', { ...NEWEST, packages: ['valkey-server', 'valkey-tools'] }],
  ['redis-newest', { ...NEWEST, packages: ['redis-server', 'redis-tools'] }],
  ['redis-6', { suite: 'bullseye', packages: ['redis-server', 'redis-tools'] }],
]);

const name = process.argv[2];
const server = SERVERS.get(name);
if (server) {
  console.log(join(unpackPackages({ name, ...server }), server.packages[0]));
} else {
  console.error(`Usage: node scripts/other-server.mjs ${[...SERVERS.keys()].join(' | ')}`);
  process.exitCode = 1;
}
