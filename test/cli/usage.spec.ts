import { readFileSync } from 'node:fs';
import { describe, expect, it } from '@jest/globals';
import { COMMANDS } from '../../libs/redis-mq/src/addons/cli/main.js';
import { connectionOptions } from '../../libs/redis-mq/src/addons/cli/connection.js';
import { useRedis } from '../support/redis.js';
import { useCli } from './support.js';

const redis = useRedis(['--requirepass', 'right,secret']);
const cli = useCli(redis);
const login = (password: string) => `redis://:${password}@127.0.0.1:${redis.port}`;

describe('help', () => {
  it('needs no Redis, and is there for each command', async () => {
    const [all, one] = await Promise.all([cli.run(), cli.run('dead', 'purge', '-h')]);
    expect(all).toMatchObject({ code: 0, err: '' });
    for (const { name } of COMMANDS) expect(all.out).toContain(`\n  ${name}`);
    expect(one.out).toMatch(/redis-mq dead purge <queue> \[id\.\.\.\][^]*-y, --yes[^]*Examples:/);
  });

  it('has every command and option in the manual', () => {
    const manual = readFileSync('docs/cli.md', 'utf8');
    const names = [...COMMANDS, { name: 'stats', options: connectionOptions }].flatMap(
      ({ name, options }) => [
        `\`${name}`,
        ...Object.keys(options).map((option) => `\`--${option}`),
      ],
    );
    expect(names.filter((name) => !manual.includes(name))).toEqual([]);
  });

  it.each([
    [['stat'], '"stat" is not a command'],
    [['dead', 'orders'], 'dead redrive <queue>'],
    [['peek'], '<queue> is missing'],
    [['stats', '--yes'], "Unknown option '--yes'"],
    [['peek', 'orders', '-n', 'ten'], '--limit is a whole number'],
    [['send', 'orders', '{"a":', '1}'], 'Quote what has spaces'],
  ])('exits with 2 for %j', async (args, message) => {
    expect(await cli.run(...args)).toEqual({
      code: 2,
      out: '',
      err: expect.stringContaining(message),
    });
  });
});

describe('connecting', () => {
  it('prefers --url to REDIS_URL, before or after the command', async () => {
    expect(await cli.json('--url', login('right,secret'), 'stats')).toEqual([]);
  });

  it.each([
    ['a wrong password', () => ['stats', '--url', login('wrong-secret')], 3, 'WRONGPASS'],
    ['no password', () => ['stats'], 3, 'NOAUTH'],
    ['no such database', () => ['stats', '--url', `${login('right,secret')}/99`], 3, 'DB index'],
    ['a URL in the wrong place', () => [login('right,secret')], 2, '***@127.0.0.1'],
    [
      '--cluster on a lone server',
      () => ['stats', '--cluster', '-u', login('right,secret')],
      3,
      'cluster support',
    ],
  ])('names %s and keeps the password to itself', async (_, args, code, cause) => {
    const result = await cli.run(...args());
    expect(result).toEqual({ code, out: '', err: expect.stringContaining(cause) });
    expect(result.err).not.toContain('secret');
  });

  it('points a user who is confined to a prefix at --prefix', async () => {
    await redis.cli('ACL', 'SETUSER', 'shop', 'on', '>pw', '~shop:*', '+@all');
    const result = await cli.run('stats', '--url', `redis://shop:pw@127.0.0.1:${redis.port}`);
    expect(result).toMatchObject({ code: 1, err: expect.stringMatching(/NOPERM[^]*--prefix/) });
  });

  it('gives up on a server that is silent or gone', async () => {
    process.kill(redis.server.pid, 'SIGSTOP');
    const silent = await cli.run('stats', '--connect-timeout', '200ms');
    await redis.server.kill();
    const gone = await cli.run('stats', '--connect-timeout', '1h');
    await redis.server.restart();
    expect(silent).toMatchObject({ code: 3, err: expect.stringContaining('no answer in 200ms') });
    expect(gone).toMatchObject({ code: 3, err: expect.stringContaining('ECONNREFUSED') });
  });
});
