import { describe, expect, it } from '@jest/globals';
import { defineStream } from 'nestjs-redis-mq';
import { checkOrder, movements, useAccountWorkers } from '../support/accounts.js';
import { range, useApps } from '../support/app.js';
import { useRedis } from '../support/redis.js';
import { untilStats } from '../support/stats.js';
import { until } from '../support/until.js';

const redis = useRedis(['--appendonly', 'yes', '--appendfsync', 'always']);
const start = useApps(redis);
const workers = useAccountWorkers(redis);

describe.each([undefined, 4])('order per key with %s partitions', (partitions) => {
  const stream = defineStream<{ account: string }>('accounts', {
    partitions,
    key: ({ account }) => account,
  });
  const target = { stream, group: 'g' };

  const untilBusy = (pid: number) =>
    until(async () => {
      const own = (await workers.journal()).filter((note) => note.pid === pid);
      return own.reduce((open, { kind }) => open + (kind === 'started' ? 1 : -1), 0) === 4;
    });
  const untilNotes = (count: number) =>
    until(async () => (await redis.client.llen('journal')) >= count);

  it('holds through kill -9, of one worker and then of all', async () => {
    const app = await start();
    await workers.hold();
    const [first, second] = await Promise.all(range(2).map(() => workers.start(partitions)));
    await app.streams.addMany(stream, movements(12, 100));
    await Promise.all([untilBusy(first!.pid), untilBusy(second!.pid)]);
    await first!.stop('SIGKILL');
    await workers.release();
    await untilNotes(500);
    await second!.stop('SIGKILL');
    await Promise.all(range(2).map(() => workers.start(partitions)));
    await untilStats(app, target);

    const finished = checkOrder(await workers.journal(), [first!.pid, second!.pid]);
    expect(finished).toEqual(range(12).map(() => 100));
  });

  it('holds through a crash of Redis', async () => {
    const app = await start();
    await workers.hold();
    const both = await Promise.all(range(2).map(() => workers.start(partitions)));
    await app.streams.addMany(stream, movements(12, 50));
    await Promise.all(both.map(({ pid }) => untilBusy(pid)));
    await redis.server.kill();
    await redis.server.restart();
    await workers.release();
    await untilStats(app, target);
    expect(checkOrder(await workers.journal())).toEqual(range(12).map(() => 50));
  });

  it('gives a worker that joins its share, and takes over from one that leaves', async () => {
    const app = await start();
    await workers.hold();
    await app.streams.addMany(stream, movements(12, 50));
    const first = await workers.start(partitions);
    await untilBusy(first.pid);
    const second = await workers.start(partitions);
    await untilBusy(second.pid);
    await Promise.all([first.stop('SIGTERM'), workers.release()]);
    await untilStats(app, target);

    const journal = await workers.journal();
    expect(checkOrder(journal)).toEqual(range(12).map(() => 50));
    const sources = journal.filter(({ pid }) => pid === second.pid).map(({ source }) => source);
    expect(new Set(sources).size).toBe(partitions ?? 1);
  });
});
