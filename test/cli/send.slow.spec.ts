import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from '@jest/globals';
import { defineStream, OnStreamMessage } from 'nestjs-redis-mq';
import { handler, range, useApps } from '../support/app.js';
import { useCli } from '../support/cli.js';
import { useRedis } from '../support/redis.js';
import { until } from '../support/until.js';

const redis = useRedis();
const start = useApps(redis);
const cli = useCli(redis);

it('keeps every digit, from an argument, a file or standard input', async () => {
  const json = '{"id":9007199254740993,"rate":0.10000000000000000001,"n":2}';
  const file = join(redis.server.dir, 'order.json');
  writeFileSync(file, `\ufeff${json}\r\n`);
  const seen: unknown[] = [];
  const record = (order, { headers }) => void seen.push({ ...order, ...headers });
  await start({ providers: [handler(OnStreamMessage('orders', { group: 'g' }), record)] });

  await Promise.all([cli.run('send', 'orders', '-f', file), cli.withInput(json, 'send', 'orders')]);
  const { ids } = await cli.json('send', 'orders', json, '--header', 'by=a=b');
  await cli.run('send', 'orders', json, '--codec', 'fields');

  const entries = await redis.client.xrange('orders', '-', '+');
  expect(entries.map(([, fields]) => fields.slice(-2))).toEqual([
    ...range(3).map(() => ['mq1:json', json]),
    ['n', '2'],
  ]);
  expect(entries[3]![1].slice(0, 4)).toEqual([
    'id',
    '9007199254740993',
    'rate',
    '0.10000000000000000001',
  ]);
  expect(ids).toEqual([entries[2]![0]]);
  await until(() => seen.length === 4);
  expect(seen[2]).toMatchObject({ id: '9007199254740993', n: 2, by: 'a=b' });
});

it('leaves a new queue listed, on a server that has seen no script yet', async () => {
  await redis.client.script('FLUSH');
  await cli.run('send', 'mail', '1', '--kind', 'list');
  expect(await cli.json('stats')).toMatchObject([{ name: 'mail', backlog: 1 }]);
});

it('finds the partition that the app would', async () => {
  const app = await start();
  await app.streams.add(defineStream('orders', { partitions: 8 }), 'app', { key: 'ada' });
  await cli.run('send', 'orders', '"cli"', '--key', 'ada');
  const [first, second] = await app.admin.range('orders');
  expect([second!.payload, second!.id[0]]).toEqual(['cli', first!.id[0]]);
});

it('sends lines in order, or none if one is wrong', async () => {
  const lines = range(2_500).map(String);
  const send = (input: string) => cli.withInput(input, 'send', 'mail', '--kind', 'list', '--lines');
  expect(await send('1\n\n{oops}\n')).toMatchObject({
    code: 2,
    err: expect.stringContaining('Line 3 is not JSON'),
  });
  expect(await send(lines.join('\r\n'))).toMatchObject({
    out: 'Sent 2,500 messages to the list mail.\n',
    err: expect.stringContaining('Sent 1,000 of 2,500'),
  });
  expect(await redis.client.lrange('mail', 0, -1)).toEqual(lines.toReversed());
});

it('sends bytes, schedules and publishes', async () => {
  const bytes = Buffer.from([0xff, 0, 10]);
  const listener = cli.start('tail', 'news', '--kind', 'channel', '--count', '1', '--json');
  await listener.shows('Following');
  const [, , published] = await Promise.all([
    cli.withInput(bytes, 'send', 'blobs', '-', '--kind', 'list', '--codec', 'buffer'),
    cli.run(
      'send',
      'timers',
      '1',
      '--kind',
      'delayed',
      '--id',
      'a',
      '--at',
      '2096-10-02T07:06:40Z',
    ),
    cli.withInput('hello\n', 'send', 'news', '--kind', 'channel', '--codec', 'text'),
  ]);
  expect(await redis.client.lpopBuffer('blobs')).toEqual(bytes);
  expect(await redis.client.zscore('timers', 'a')).toBe('4000000000000');
  expect(published.out).toContain('heard by 1 subscriber.');
  expect(JSON.parse((await listener.ended).out)).toMatchObject({ channel: 'news', raw: 'hello' });
});

it.each([
  [['ordres', '1'], 1, 'add --kind'],
  [['mail', 'hello', '--kind', 'list'], 2, '--codec text'],
  [['mail', '1', '--kind', 'list', '--key', 'a'], 2, '--key is for streams'],
  [['timers', '1', '--kind', 'delayed'], 2, '--delay or --at'],
])('stores nothing for %j', async (args, code, message) => {
  expect(await cli.run('send', ...args)).toEqual({
    code,
    out: '',
    err: expect.stringContaining(message),
  });
  expect(await redis.client.dbsize()).toBe(0);
});
