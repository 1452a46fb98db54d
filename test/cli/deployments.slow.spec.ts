import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from '@jest/globals';
import { defineStream } from 'nestjs-redis-mq';
import { range, useApps } from '../support/app.js';
import { billing, jsonLines, useCli } from '../support/cli.js';
import { useCluster } from '../support/cluster.js';
import { useRedis } from '../support/redis.js';
import { useSentinel } from '../support/sentinel.js';
import { enableTls } from '../support/tls.js';

const redis = useRedis();
const start = useApps(redis);
const cli = useCli(redis);

describe('the CLI on a Cluster', () => {
  const cluster = useCluster();

  it('reaches every node from one', async () => {
    const app = await start({ options: { connection: cluster.connection } });
    await app.streams.addMany(defineStream('orders', { partitions: 6 }), range(12));
    await app.admin.createGroup(billing);
    const url = ['--url', cluster.nodes[0]!.server.url];
    const at = [...url, '--cluster'];

    expect(await cli.json('send', 'orders', '12', ...at)).toMatchObject({ sent: 1 });
    expect(await cli.json('stats', ...at)).toMatchObject([{ group: 'billing', backlog: 13 }]);
    const tail = await cli.run('tail', 'orders', '--from', '1h', '--count', '13', '--json', ...at);
    expect(new Set(jsonLines(tail.out).map(({ payload }) => payload))).toEqual(new Set(range(13)));
    expect(await cli.json('rewind', 'orders', 'latest', '-y', ...at)).toMatchObject({ backlog: 0 });
    expect((await cli.run('doctor', ...at)).out.match(/ version /g)).toHaveLength(3);
    expect(await cli.run('stats', ...url)).toMatchObject({
      code: 3,
      err: expect.stringContaining('Add --cluster'),
    });
  });

  it('sends to and follows a sharded channel', async () => {
    const at = ['--kind', 'channel', '--sharded', '--cluster', '-u', cluster.nodes[0]!.server.url];
    const tail = cli.start('tail', 'news', '--count', '1', '--json', ...at);
    await tail.shows('Following');
    expect(await cli.json('send', 'news', '7', ...at)).toMatchObject({ receivers: [1] });
    expect(JSON.parse((await tail.ended).out)).toMatchObject({ payload: 7 });
  });
});

describe('the CLI with Sentinel', () => {
  const set = useSentinel();

  it('finds the primary although the first Sentinel is down', async () => {
    const app = await start({ options: { connection: set.primary.server.url } });
    await app.lists.push('mail', 'a');
    await set.sentinels[0]!.server.kill();
    const urls = set.sentinels.map(({ server }) => server.url);
    const stats = (url: string, ...more: string[]) => cli.run('stats', 'mail', '-u', url, ...more);

    const found = await stats(urls.join(), '--sentinel', set.connection.name, '--json');
    expect(JSON.parse(found.out)).toMatchObject([{ backlog: 1 }]);
    expect(await stats(urls[1]!, '--sentinel', 'other', '--connect-timeout', '1h')).toMatchObject({
      code: 3,
    });
    expect(await stats(urls[1]!)).toMatchObject({
      code: 3,
      err: expect.stringContaining('add --sentinel'),
    });
    expect((await cli.run('doctor', '-u', set.replica.server.url)).out).toContain(
      'This is a replica',
    );
  });
});

it('the CLI speaks TLS with a client certificate', async () => {
  const { ports, tls } = await enableTls(redis);
  const files = Object.entries(tls).flatMap(([name, pem]) => {
    const path = join(redis.server.dir, `${name}.pem`);
    writeFileSync(path, pem);
    return [`--tls-${name}`, path];
  });
  const url = ['--url', `rediss://127.0.0.1:${ports[0]}`];
  expect(await cli.json('stats', ...url, ...files)).toEqual([]);
  expect(await cli.run('stats', ...url)).toMatchObject({
    code: 3,
    err: expect.stringMatching(/self.signed/),
  });
});

it('tail goes on after a restart', async () => {
  const tail = cli.start('tail', 'orders', '--kind', 'stream', '--count', '1');
  await tail.shows('Following');
  await redis.server.restart();
  await redis.client.xadd('orders', '*', 'after', 'restart');
  expect(await tail.ended).toMatchObject({
    code: 0,
    out: expect.stringContaining('{"after":"restart"}'),
    err: expect.stringContaining('Lost Redis'),
  });
});
