import { describe, expect, it } from '@jest/globals';
import { readConnection } from '../../libs/redis-mq/src/addons/cli/connection.js';
import { duration, place } from '../../libs/redis-mq/src/addons/cli/times.js';
import { formatDuration } from '../../libs/redis-mq/src/support/format.js';
import { connectionOf, parsed } from '../support/cli.js';

const NOW = Date.parse('2026-03-01T12:00Z');

describe('a place in a stream', () => {
  it.each([
    ['15m', new Date('2026-03-01T11:45Z')],
    ['1h30m', new Date('2026-03-01T10:30Z')],
    ['99999d', new Date(0)],
    ['2026-02-28', new Date('2026-02-28T00:00Z')],
    ['2026-02-28 14:30:05.250+02:00', new Date('2026-02-28T12:30:05.250Z')],
    ['2026-02-28T14:30-0500', new Date('2026-02-28T19:30Z')],
    ['1772366400000', new Date(NOW)],
    ['1772366400000-3', '1772366400000-3'],
    ['latest', 'latest'],
  ])('reads %s', (text, position) => {
    expect(place(text, '<to>')(NOW)).toEqual(position);
  });

  it.each([
    '15',
    '1772366400',
    '2026-03',
    '2026-02-30',
    '2026-13-01',
    '2026-03-01T14:30',
    'yesterday',
  ])('does not guess at %s', (text) =>
    expect(() => place(text, '<to>')).toThrow(/^<to> (is|needs a zone)/),
  );
});

it('reads and writes durations', () => {
  expect(['500ms', '1.5s', '2d1m'].map((text) => duration(text, ''))).toEqual([
    500, 1_500, 172_860_000,
  ]);
  expect(() => duration('30', '--delay')).toThrow('--delay is a duration');
  expect(() => duration('60.000ms', '--delay')).toThrow('before three digits is ambiguous');
  expect(() => parsed('peek', 'q', '--limit', '1.000')).toThrow('before three digits is ambiguous');
  expect([0, 59_999, 61_000, 90_000_000].map(formatDuration)).toEqual([
    '0ms',
    '59s',
    '1m 1s',
    '1d 1h',
  ]);
});

describe('options', () => {
  it('are global before, within and after a command', () => {
    expect(parsed('--json', 'dead', '--prefix', 'a:', 'purge', 'q', '1', '--sharded', '2')).toEqual(
      {
        command: expect.objectContaining({ usage: 'purge <queue> [id...]' }),
        options: { json: true, prefix: 'a:', sharded: true },
        operands: ['q', '1', '2'],
      },
    );
  });

  it('take a value that starts with a dash only after =, and end at --', () => {
    expect(() => parsed('send', 'q', '--key', '--lines')).toThrow('--key has no value');
    expect(() => parsed('send', 'q', '--key', '--json', '1')).toThrow('--key has no value');
    expect(parsed('send', '--key=-1', '-f', '-', '--', 'q', '--json')).toEqual({
      command: expect.anything(),
      options: { key: '-1', file: '-' },
      operands: ['q', '--json'],
    });
  });

  it('are given once, except --header', () => {
    expect(() => parsed('peek', 'q', '-g', 'a', '--group', 'b')).toThrow('Give --group once.');
    expect(parsed('send', 'q', '--header', 'a=1', '--header', 'b=2').options).toEqual({
      header: { a: '1', b: '2' },
    });
  });
});

describe('a connection', () => {
  it('tells the commas of a password from those between nodes', () => {
    expect(
      connectionOf(
        '--cluster',
        '--url',
        'redis://u:a,b%40@127.0.0.1:1,[::1]:2, redis://127.0.0.1:3',
      ),
    ).toMatchObject({
      address: '127.0.0.1:1,[::1]:2,127.0.0.1:3',
      connection: {
        cluster: [{ port: 1 }, { host: '::1', port: 2 }, { port: 3 }],
        redisOptions: { username: 'u', password: 'a,b@' },
      },
    });
  });

  it.each([
    'redis://u:12#x@h',
    'redis://u:12?x@h',
    'redis://u:12/x@h',
    'redis://:5%@h',
    'http://h',
    ' ',
  ])('refuses %j without repeating it', (url) =>
    expect(() => connectionOf('--url', url)).toThrow(/^--url or \$REDIS_URL is not a Redis URL\.$/),
  );

  it('does not take an unset variable for the default address', () => {
    expect(() => connectionOf('--url', '')).toThrow('--url is empty.');
    expect(() => readConnection({}, { REDIS_URL: '' })).toThrow();
  });
});
