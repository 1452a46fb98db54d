import { execFileSync } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { type AddressInfo, connect, type Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createServer } from 'node:tls';
import { afterEach } from '@jest/globals';
import type { Node } from './cluster.js';
import { until } from './until.js';

/** Makes a self-signed certificate for `subject`, which so is its own authority. */
function makeCertificate(folder: string, name: string, subject = 'IP:127.0.0.1') {
  const [cert, key] = ['crt', 'key'].map((type) => join(folder, `${name}.${type}`));
  const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1
    -subj /CN=${name} -addext subjectAltName=${subject}`;
  const args = [...request.split(/\s+/), '-out', cert!, '-keyout', key!];
  execFileSync('openssl', args, { stdio: 'pipe' });
  return { cert: cert!, key: key! };
}

/**
 * Opens a second port on each node, for TLS with client certificates.
 * Gives those ports, and the `tls` option of a client.
 */
export async function enableTls(...nodes: Node[]) {
  const own = makeCertificate(nodes[0]!.server.dir, 'server');
  const peer = makeCertificate(nodes[0]!.server.dir, 'client');
  const files = ['tls-cert-file', own.cert, 'tls-key-file', own.key, 'tls-ca-cert-file', peer.cert];
  const ports = await Promise.all(
    nodes.map(({ client }) =>
      // Redis refuses a port that is taken, and then another is tried.
      until(async () => {
        const port = randomInt(22_000, 32_000);
        await client.call('CONFIG', 'SET', ...files, 'tls-port', port);
        return port;
      }),
    ),
  );
  const [ca, cert, key] = [own.cert, peer.cert, peer.key].map((path) => readFileSync(path, 'utf8'));
  return { ports, tls: { ca, cert, key } };
}

/**
 * Gives the lines of configuration for servers that speak TLS to clients and to each other,
 * and the `tls` option of a client.
 */
export function makeTlsConfig(folder: string) {
  const own = makeCertificate(folder, 'server');
  const peer = makeCertificate(folder, 'client');
  const [ca, cert, key] = [own.cert, peer.cert, peer.key].map((path) => readFileSync(path, 'utf8'));
  const trusted = join(folder, 'trusted.crt');
  writeFileSync(trusted, `${ca}${cert}`);
  const lines = [
    `tls-cert-file "${own.cert}"`,
    `tls-key-file "${own.key}"`,
    `tls-ca-cert-file "${trusted}"`,
    'tls-replication yes',
  ];
  return { lines, tls: { ca, cert, key } };
}

/**
 * Gives a function that puts TLS in front of a server, as a hosted service does, with a certificate
 * for `subject` alone. `names` collects the server name of each handshake, or `false` for none.
 */
export function useTlsProxies() {
  const cleanUps: (() => unknown)[] = [];
  afterEach(() => cleanUps.splice(0).forEach((cleanUp) => cleanUp()));

  return async ({ port }: { port: number }, subject = 'DNS:localhost') => {
    const folder = mkdtempSync(join(tmpdir(), 'redis-mq-'));
    const files = makeCertificate(folder, 'proxy', subject);
    const [cert, key] = [files.cert, files.key].map((path) => readFileSync(path, 'utf8'));
    const names = new Set<unknown>();
    const sockets: Socket[] = [];
    const listener = createServer({ cert, key }, (client) => {
      names.add(client.servername);
      const server = connect(port, '127.0.0.1');
      for (const socket of [client, server]) sockets.push(socket.on('error', () => {}));
      client.pipe(server).pipe(client);
    });
    await once(listener.listen(0, '127.0.0.1'), 'listening');
    cleanUps.push(() => {
      listener.close();
      for (const socket of sockets) socket.destroy();
      rmSync(folder, { recursive: true });
    });
    return { port: (listener.address() as AddressInfo).port, ca: cert!, caFile: files.cert, names };
  };
}
