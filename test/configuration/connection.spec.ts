import { afterEach, describe, expect, it } from '@jest/globals';
import { inspect } from 'node:util';
import { Redis, type RedisOptions } from 'ioredis';
import { REDIS_CLIENT } from 'nestjs-redis-mq';
import { createTemplate } from '../../libs/redis-mq/src/redis/client-factory.js';
import { useApps } from '../support/app.js';
import { connectionOf } from '../support/cli.js';
import { outcomeOf } from '../support/outcome.js';
import { useRedis } from '../support/redis.js';
import { untilStats } from '../support/stats.js';
import { billing, onOrders } from '../support/streams.js';
import { until } from '../support/until.js';

const password = 'sesame';
const redis = useRedis(['--requirepass', password]);
const start = useApps(redis);

const url = (login = `:${password}@`, path = '') =>
  `redis://${login}127.0.0.1:${redis.port}${path}`;
const secure = () => url().replace('redis', 'rediss');
const address = () => ({ host: '127.0.0.1', port: redis.port, password });

const clients: Redis[] = [];
afterEach(() => clients.splice(0).forEach((client) => client.disconnect()));

function ownClient(options: RedisOptions = {}) {
  clients.push(new Redis({ ...address(), ...options }));
  return clients.at(-1)!;
}

describe('connection', () => {
  it.each([
    ['a URL', () => url(undefined, '/3')],
    ['a URL with stray white space', () => ` ${url(undefined, '/3')}\n`],
    ['a URL with options', () => ({ url: url(''), password, db: 3 })],
    ['a URL with a user, and a password', () => ({ url: url('default@', '/3'), password })],
    ['a URL with a password, and a user', () => ({ url: url(), username: 'default', db: 3 })],
    ['a URL and equal options', () => ({ url: url(undefined, '/3'), ...address(), db: '3' })],
    ['a URL and empty options', () => ({ url: url(undefined, '/3'), password: '', tls: null })],
    ['a URL with no port', () => ({ url: 'redis://127.0.0.1/3', ...address() })],
    ['a URL with a query', () => url('', `?db=3&family=4&password=${password}`)],
    ['a URL with an escaped password', () => url(':%73esame@', '/3')],
    ['options from the environment', () => ({ ...address(), port: `${redis.port}`, db: '3' })],
    ['a client', () => ownClient({ db: 3 })],
  ])('as %s reaches its database', async (_, connection) => {
    const options = { connection: connection() as never };
    const app = await start({ options, providers: [onOrders(() => {})] });
    expect(await outcomeOf(app, 1)).toMatchObject({ type: 'handled' });
    expect(await redis.cli('-n', 3, 'XLEN', 'orders')).toBe('1');
    expect(await redis.client.dbsize()).toBe(0);
  });

  it.each([
    [
      'a wrong password',
      () => url(':hunter2@'),
      'Check the user name and password in "connection"',
    ],
    ['no password', () => url(''), 'Check the user name and password in "connection"'],
    ['a wrong user', () => url('nobody:hunter2@'), 'Check the user name and password'],
    ['a database out of range', () => url(undefined, '/99'), 'DB index is out of range'],
    ['a database that is no number', () => url(undefined, '/staging'), '"connection"'],
    ['another scheme', () => url().replace('redis', 'http'), 'is not a Redis URL'],
    ['an unescaped password', () => url(':hunter2/#@'), 'percent-encoded'],
    ['a raw % in the password', () => url(':hunter2%@'), 'A "%" in its user or password'],
    ['a % that starts no character', () => url(':hunter2%ff@'), 'as %25'],
    ['a raw # in the password', () => url(':12#hunter2@'), '"#" or "@" in its user or password'],
    ['a raw ? in the password', () => url(':12?hunter2@'), '"#" or "@" in its user or password'],
    ['two passwords', () => ({ url: url(), password: 'hunter2' }), '"password" differs'],
    ['two users', () => ({ url: url('a:hunter2@'), username: 'b' }), '"username" differs'],
    ['two databases', () => ({ url: url(undefined, '/0'), db: 3 }), '"db" differs'],
    ['two ports', () => ({ url: url(), port: redis.port + 1 }), '"port" differs'],
    ['two addresses', () => ({ url: url(), path: `${redis.server.dir}/s` }), 'another address'],
    ['TLS and no TLS', () => ({ url: secure(), tls: false as never }), '"tls" differs'],
    ['nodes of two schemes', () => ({ cluster: [url(), secure()] }), 'mix redis:// and rediss://'],
    ['nodes of two logins', () => ({ cluster: [url(), url(':hunter2@')] }), '"password" differs'],
    [
      'a node and options of two logins',
      () => ({ cluster: [url()], redisOptions: { password: 'hunter2' } }),
      '"password" differs',
    ],
    ['a node with a database', () => ({ cluster: [url(undefined, '/3')] }), 'only database 0'],
    ['a node with a raw %', () => ({ cluster: [url(':hunter2%@')] }), 'as %25'],
    ['an empty string', () => '', 'is not a Redis URL'],
    ['a number', () => redis.port as never, '"connection" must be a URL'],
  ])('with %s fails at start, and repeats no password', async (_, connection, message) => {
    const started = start({ options: { connection: connection(), consume: false } });
    await expect(started).rejects.toThrow(message);
    expect(inspect(await started.catch((error) => error))).not.toMatch(/hunter2|sesame/);
  });
});

// A template never connects.
describe('the settings of a connection', () => {
  const ofCli = (...args: string[]) => createTemplate(connectionOf(...args).connection).options;

  it.each([
    ['the module', () => createTemplate({ cluster: ['rediss://u:p@localhost:1'] }).options],
    ['the CLI', () => ofCli('--cluster', '-u', 'rediss://localhost:1,rediss://u:p@localhost:2')],
  ])('of a rediss:// node hold for all, and keep the host of its certificate, in %s', (_, read) => {
    const options: any = read();
    expect(options.redisOptions).toMatchObject({ tls: {}, username: 'u', password: 'p' });
    const hosts: string[] = [];
    options.dnsLookup('localhost', (_error, host) => hosts.push(host));
    expect(hosts).toEqual(['localhost']);
  });

  it('name the cause in the CLI', () => {
    expect(() => ofCli('--cluster', '-u', `${url()},${secure()}`)).toThrow('mix redis://');
    expect(() => ofCli('--sentinel', 'a', '-u', `${url()},${url(':x@')}`)).toThrow('differs');
    expect(() => ofCli('-u', url(':50%@'))).toThrow(
      expect.objectContaining({ details: [expect.stringContaining('as %25')] }),
    );
  });
});

describe('prefix and keyPrefix', () => {
  it.each([
    ['a:', () => ({ connection: url(), prefix: 'a:' })],
    ['k:', () => ({ connection: { ...address(), keyPrefix: 'k:' } })],
    ['k:a:', () => ({ connection: { ...address(), keyPrefix: 'k:' }, prefix: 'a:' })],
    ['own:', () => ({ connection: ownClient({ keyPrefix: 'own:' }) })],
    ['own:a:', () => ({ connection: ownClient({ keyPrefix: 'own:' }), prefix: 'a:' })],
  ])('put %s before every key, those of REDIS_CLIENT too', async (prefix, options) => {
    const sources: string[] = [];
    const handle = (_, ctx) => (sources.push(ctx.source), Promise.reject(new Error('no')));
    const app = await start({ options: options(), providers: [onOrders(handle, { attempts: 1 })] });
    await app.streams.add('orders', 1);
    await app.module.get<Redis>(REDIS_CLIENT).xadd('orders', '*', 'n', 2);
    expect((await redis.client.keys('*')).filter((key) => !key.startsWith(prefix))).toEqual([]);
    await untilStats(app, billing, { dead: 2 });
    expect((await redis.client.keys('*')).filter((key) => !key.startsWith(prefix))).toEqual([]);
    expect(await redis.client.xlen(`${prefix}orders`)).toBe(2);
    expect(sources).toEqual(['orders', 'orders']);
  });
});

describe('the app’s own client', () => {
  it('is REDIS_CLIENT, and is neither changed nor closed', async () => {
    const client = ownClient({ maxRetriesPerRequest: 7, enableAutoPipelining: true });
    const id = await client.client('ID');
    const state = () => inspect([client.options, client.eventNames(), Object.keys(client)]);
    const before = state();
    const app = await start({ options: { connection: client }, providers: [onOrders(() => {})] });
    await outcomeOf(app, 1);
    expect(app.module.get(REDIS_CLIENT)).toBe(client);
    await app.close();
    expect(state()).toBe(before);
    expect(await client.client('ID')).toBe(id);
  });

  it('is not connected if it is lazy', async () => {
    const client = ownClient({ lazyConnect: true });
    const app = await start({ options: { connection: client }, providers: [onOrders(() => {})] });
    await outcomeOf(app, 1);
    expect(client.status).toBe('wait');
  });
});

describe('REDIS_CLIENT', () => {
  it('connects on first use, can block without holding up messages, and closes with the app', async () => {
    const app = await start({ options: { connection: url() }, providers: [onOrders(() => {})] });
    const client = app.module.get<Redis>(REDIS_CLIENT);
    expect(client.status).toBe('wait');
    const popped = client.blpop('signal', 0);
    expect(await outcomeOf(app, 1)).toMatchObject({ type: 'handled' });
    await redis.client.lpush('signal', 'go');
    expect(await popped).toEqual(['signal', 'go']);
    await app.close();
    await until(() => client.status === 'end');
  });
});
