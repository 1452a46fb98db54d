import { execFileSync } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Node } from './cluster.js';
import { until } from './until.js';

/** Makes a self-signed certificate for 127.0.0.1, which so is its own authority. */
function makeCertificate(folder: string, name: string) {
  const [cert, key] = ['crt', 'key'].map((type) => join(folder, `${name}.${type}`));
  const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1
    -subj /CN=${name} -addext subjectAltName=IP:127.0.0.1`;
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
