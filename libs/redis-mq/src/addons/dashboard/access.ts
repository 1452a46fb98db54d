import { createHash, timingSafeEqual } from 'node:crypto';
import { type HttpRequest, queryOf, HttpError } from './http.js';

/** Throws an `HttpError` for a request that may not pass. */
export type AccessCheck = (request: HttpRequest) => void;

/** A user name and password for HTTP Basic authentication. */
export interface Credentials {
  username: string;
  password: string;
}

const LOOPBACK_ADDRESS = /^(::1$|(::ffff:)?127\.)/;
const LOOPBACK_NAME = /^((.+\.)?localhost|127(\.\d+){3}|\[::1\])$/;

export function requireCredentials({ username, password }: Credentials): AccessCheck {
  return ({ headers }) => {
    const [, encoded = ''] = /^Basic +(\S+)$/i.exec(headers.authorization ?? '') ?? [];
    if (isSame(Buffer.from(encoded, 'base64'), `${username}:${password}`)) return;
    throw new HttpError(401, 'Sign in to see the queues.', {
      'www-authenticate': 'Basic realm="Queues", charset="UTF-8"',
    });
  };
}

export function requireToken(token: string): AccessCheck {
  return (request) => {
    if (isSame(queryOf(request).get('token') ?? '', token)) return;
    throw new HttpError(403, 'Open the address that was printed at the start, with its token.');
  };
}

/** Stops DNS rebinding, by which a web page reaches a loopback port under its own site's name. */
export function requireKnownHost(allowedHosts: readonly string[]): AccessCheck {
  const allowed = new Set(allowedHosts.map(nameOf));
  return (request) => {
    if (!LOOPBACK_ADDRESS.test(request.socket.localAddress ?? '')) return;
    const name = nameOf(hostOf(request));
    if (LOOPBACK_NAME.test(name) || allowed.has(name)) return;
    throw new HttpError(403, `The host "${name}" is not local. Behind a proxy, set allowedHosts.`);
  };
}

/**
 * No form or link can set a header. A script on another site can, where the app's CORS policy is
 * wide, so the origin that the browser reports is checked too.
 */
export function requireOwnPage(request: HttpRequest): void {
  const { origin, 'sec-fetch-site': site, 'x-requested-with': requestedWith } = request.headers;
  // Browsers leave Sec-Fetch-Site out over plain HTTP.
  const isOwn = site
    ? site === 'same-origin'
    : origin === undefined || origin.replace(/^https?:\/\//, '') === hostOf(request);
  if (isOwn && requestedWith === 'redis-mq') return;
  throw new HttpError(403, "Only the dashboard's own page may make this request.");
}

function hostOf({ headers }: HttpRequest): string {
  return String(headers.host ?? headers[':authority'] ?? '');
}

function nameOf(host: string): string {
  return host.toLowerCase().replace(/:\d+$/, '');
}

/** Compares digests, so that the time taken tells neither the secret nor its length. */
function isSame(given: string | Buffer, secret: string): boolean {
  const digest = (data: string | Buffer): Buffer => createHash('sha256').update(data).digest();
  return timingSafeEqual(digest(given), digest(secret));
}
