import type { RedisOptions } from 'ioredis';
import { ConfigurationError } from '../message/errors.js';

// A URL or an option may hold a password, so no message here repeats a value.

/** A URL that cannot be read. */
export class UrlError extends ConfigurationError {
  constructor(readonly reason: string) {
    super(`"connection" is not a Redis URL. ${reason}`);
  }
}

const FORM = 'Write redis[s]://[user:password@]host[:port][/database].';
const SCHEME = /^(\w+:)?\/\//;

/** The options that a URL, a bare `host:port` or a socket's path sets, and no others. */
export function parseUrl(given: string): RedisOptions {
  const text = given.trim();
  if (/^\d+$/.test(text)) return { port: Number(text) };
  if (/^\/[^/]/.test(text)) {
    const [path, query] = text.split('?');
    return { ...queryOptions(new URLSearchParams(query)), path };
  }

  const rest = text.replace(SCHEME, '');
  const scheme = SCHEME.exec(text)?.[1]?.toLowerCase() ?? 'redis:';
  if (text === '' || !/^rediss?:$/.test(scheme)) throw new UrlError(FORM);
  // The first half of such a password would pass for the host.
  if (/[/?#].*@/s.test(rest)) {
    throw new UrlError('A "/", "?", "#" or "@" in its user or password must be percent-encoded.');
  }
  const url = URL.parse(`${scheme}//${rest}`);
  if (!url || url.hash || !/^\/?\d*$/.test(url.pathname)) throw new UrlError(FORM);
  const db = url.pathname.slice(1);
  return combine('the URL and its query', queryOptions(url.searchParams), {
    host: url.hostname.replace(/^\[|\]$/g, ''),
    port: url.port ? Number(url.port) : undefined,
    username: decode(url.username),
    password: decode(url.password),
    db: db ? Number(db) : undefined,
    tls: scheme === 'rediss:' ? {} : undefined,
  });
}

/** Splits the URLs of several nodes into their addresses, and what holds for every node. */
export function parseNodeUrls(urls: readonly string[]): {
  nodes: Pick<RedisOptions, 'host' | 'port'>[];
  shared: RedisOptions;
} {
  const schemes = new Set(
    urls.flatMap((url) => /^rediss?:\/\//.exec(url.trim().toLowerCase()) ?? []),
  );
  if (schemes.size > 1) {
    throw new ConfigurationError('The nodes mix redis:// and rediss://. Use one for all.');
  }
  const parsed = urls.map(parseUrl);
  if (parsed.some(({ path }) => path)) throw new UrlError(FORM);
  const settings = parsed.map(({ host: _host, port: _port, ...rest }) => rest);
  return {
    nodes: parsed.map(({ host, port }) => ({ host, port })),
    shared: combine("the nodes' URLs", ...settings),
  };
}

/** Merges options, and refuses two values for one. Of two sets of TLS options, the last counts. */
export function combine(where: string, ...all: RedisOptions[]): RedisOptions {
  const merged: Record<string, unknown> = {};
  for (const [name, value] of all.flatMap((options) => Object.entries(options))) {
    // An unset variable of the environment is often empty.
    if (value === undefined || value === '' || (value === null && name in merged)) continue;
    const before = merged[name];
    const comparable = name === 'tls' ? Boolean : String;
    if (before != null && comparable(before) !== comparable(value)) {
      throw new ConfigurationError(`"${name}" differs between ${where}. Give it once.`);
    }
    merged[name] = value;
  }
  return merged;
}

function queryOptions(query: URLSearchParams): RedisOptions {
  const { family, ...options } = Object.fromEntries(query);
  return family ? { ...options, family: Number(family) } : options;
}

function decode(login: string): string {
  try {
    return decodeURIComponent(login);
  } catch {
    throw new UrlError('A "%" in its user or password must be percent-encoded, as %25.');
  }
}
