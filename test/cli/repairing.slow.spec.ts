import { describe, expect, it } from '@jest/globals';
import { defineStream, OnListItem, OnStreamMessage } from 'nestjs-redis-mq';
import { handler, range, useApps } from '../support/app.js';
import { billing, deadLetter, useCli } from '../support/cli.js';
import { useRedis } from '../support/redis.js';
import { until } from '../support/until.js';

const redis = useRedis();
const start = useApps(redis);
const cli = useCli(redis);

const failures = ['Timeout at the bank', 'Card declined', 'Read timeout'].map((error) => ({
  error,
}));
const countDead = () => redis.client.zcard('orders:mq{orders}:group:billing:dead');

describe('dead', () => {
  it('lists by page and by error, and shows one in full', async () => {
    const ids = await deadLetter(start, failures);
    const [page, found, shown, missing] = await Promise.all([
      cli.run('dead', 'list', 'orders', '--offset', '1', '-n', '1'),
      cli.json('dead', 'list', 'orders', '--error', 'TIMEOUT'),
      cli.run('dead', 'show', 'orders', ids[1]!),
      cli.run('dead', 'show', 'orders', '1-1'),
    ]);
    expect(page.out).toMatch(
      /^ID .*\n\d+-\d .* Card declined .*\n\n3 dead letters .* --offset 2\n$/,
    );
    expect(found).toMatchObject([{ id: ids[0], attempts: 1 }, { id: ids[2] }]);
    expect(shown.out).toMatch(
      /Payload\n {2}\{"error":"Card declined"\}\n\nStack\n.*Card declined\n +at /,
    );
    expect(missing).toMatchObject({ code: 1, out: '' });
  });

  it('redrives by id, purges by error and redrives the rest, across partitions', async () => {
    const orders = defineStream('orders', { partitions: 2 });
    await deadLetter(start, [...failures, { error: 'Other' }], orders);
    const seen: string[] = [];
    const record = ({ error }) => void seen.push(error);
    await start({ providers: [handler(OnStreamMessage(orders, { group: 'billing' }), record)] });

    const [{ id }] = await cli.json('dead', 'list', 'orders', '--error', 'declined');
    expect(await cli.run('dead', 'redrive', 'orders', id, '0/1-1')).toMatchObject({
      code: 1,
      out: 'Redrove 1 dead letter of orders (group billing).\n',
      err: expect.stringContaining('No dead letter was found for 1 id.'),
    });
    expect(await cli.json('dead', 'purge', 'orders', '--error', 'timeout', '-y')).toMatchObject({
      count: 2,
    });
    expect(await cli.json('dead', 'redrive', 'orders', '--all', '-y')).toMatchObject({ count: 1 });
    await until(() => seen.length === 2);
    expect(seen).toEqual(['Card declined', 'Other']);
  });

  it('changes nothing without a choice and a yes, and waits for no terminal', async () => {
    const [id] = await deadLetter(start, failures);
    const results = await Promise.all([
      cli.run('dead', 'purge', 'orders', '--yes'),
      cli.run('dead', 'purge', 'orders', '--yes', '--error', ''),
      cli.run('dead', 'purge', 'orders', id!),
      cli.run('dead', 'redrive', 'orders', '--all'),
      cli.run('rewind', 'orders', 'beginning'),
    ]);
    expect(results.map(({ code }) => code)).toEqual([2, 2, 2, 2, 2]);
    for (const { err } of results.slice(2)) expect(err).toContain('add --yes');
    expect(await (await start()).admin.stats(billing)).toMatchObject({ waiting: 0, dead: 3 });
  });

  it('reports progress, and on Ctrl-C how far it got', async () => {
    const dead = 'mail:mq{mail}:dead';
    await redis.client.eval(
      "for i = 1, 200000 do redis.call('ZADD', KEYS[1], i, i .. '-1') end",
      1,
      dead,
    );
    const purge = cli.start('dead', 'purge', 'mail', '--kind', 'list', '--all', '--yes');
    purge.child.stderr.once('data', () => purge.child.kill('SIGINT'));
    const { code, err } = await purge.ended;
    const purged = (200_000 - (await redis.client.zcard(dead))).toLocaleString('en-US');
    expect(code).toBe(130);
    expect(err).toMatch(/^Purged 500 of 200,000\n/);
    expect(err).toContain(`Purged ${purged} of 200,000 before that.`);
  });
});

(process.platform === 'linux' ? describe : describe.skip)('on a terminal', () => {
  it('purges only on a yes', async () => {
    await deadLetter(start, failures);
    const answer = async (keys: string) => {
      const purge = cli.inTerminal('dead', 'purge', 'orders', '--all');
      await purge.shows(
        `Delete 3 dead letters of orders (group billing) at 127.0.0.1:${redis.port}`,
      );
      purge.child.stdin.write(keys);
      return [(await purge.ended).code, await countDead()];
    };
    const [enter, controlC, controlD] = ['\n', '\x03', '\x04'];
    expect(await Promise.all([enter, controlC, controlD].map(answer))).toEqual([
      [1, 3],
      [130, 3],
      [1, 3],
    ]);
    expect(await answer('y\n')).toEqual([0, 0]);
  });

  it('fits a table to the window, and waits for no payload', async () => {
    await redis.client.lpush('mail', 'x'.repeat(500));
    expect((await cli.inTerminal('peek', 'mail').ended).out).toMatch(/^PAYLOAD\r\nx{70,79}…\r\n$/);
    expect((await cli.inTerminal('send', 'mail').ended).code).toBe(2);
  });
});

it('pauses an empty list by its name, and resumes it by its handler', async () => {
  const { admin } = await start({ providers: [handler(OnListItem('mail'), () => {})] });
  const isPaused = async () => (await admin.inspect({ list: 'mail' })).paused;
  expect([(await cli.run('pause', 'mail')).out, await isPaused()]).toEqual([
    'Paused mail.\n',
    true,
  ]);
  expect([
    (await cli.run('resume', '--handler', 'Handlers.handle')).code,
    await isPaused(),
  ]).toEqual([0, false]);
});

it('rewinds by a time ago, a date or an id, and never into the future', async () => {
  const { admin } = await start();
  const times = range(4).map((index) => Date.now() - (35 - index * 10) * 60_000);
  for (const time of times) await redis.client.xadd('orders', `${time}-0`, 'n', 1);
  await admin.createGroup(billing, 'latest');
  const rewind = async (to: string) => (await cli.json('rewind', 'orders', to, '--yes')).backlog;

  expect(await rewind('20m')).toBe(2);
  expect(await rewind(new Date(times[1]!).toISOString())).toBe(3);
  expect(await rewind(`${times[2]}-0`)).toBe(1);
  expect(await cli.run('rewind', 'orders', '2999-01-01', '--yes')).toMatchObject({ code: 2 });
  expect((await admin.stats(billing)).waiting).toBe(1);
  expect(await cli.run('rewind', 'orders', '2d', '--yes')).toMatchObject({
    out: expect.stringContaining('was 1 and is 4'),
    err: expect.stringContaining('The oldest entry'),
  });
});
