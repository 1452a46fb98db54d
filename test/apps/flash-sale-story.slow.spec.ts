import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { afterEach, expect, it, jest } from '@jest/globals';
import { useRedis } from '../support/redis.js';
import { until } from '../support/until.js';

jest.setTimeout(120_000);

const redis = useRedis();
const running: ReturnType<typeof spawn>[] = [];

afterEach(() => running.splice(0).forEach((child) => child.kill()));

function tellStory(redisUrl?: string) {
  // In a process group of its own, as a terminal would run it.
  const child = spawn(process.execPath, ['scripts/flash-sale.mjs'], {
    detached: true,
    env: { ...process.env, REDIS_URL: redisUrl, PAYMENT_MS: undefined },
  });
  running.push(child);

  const story = {
    output: '',
    exitCode: once(child, 'close').then(([code]) => code),
    pid: child.pid!,
    reaches: (text: string) => until(() => story.output.includes(text), { timeout: 60_000 }),
    figure: (name: string) => Number(story.output.match(`\\n  ${name} +(\\d+)`)?.[1]),
    pids: () => [...story.output.matchAll(/\(pid (\d+)\)/g)].map(([, pid]) => pid!),
  };
  for (const stream of [child.stdout, child.stderr]) {
    stream.on('data', (text) => (story.output += text));
  }
  return story;
}

const childrenOf = (pid: number) =>
  spawnSync('pgrep', ['-P', String(pid)])
    .stdout.toString()
    .match(/\d+/g) ?? [];

/** A zombie is not alive: in a container, nothing may be there to reap an orphan. */
const isAlive = (pid: string) =>
  /^[^Z]/.test(spawnSync('ps', ['-o', 'stat=', '-p', pid]).stdout.toString().trim());

it('sells out, recovers what the killed worker held and leaves no process', async () => {
  const story = tellStory();
  const exitCode = await story.exitCode;

  expect(story.output).toContain('The ledger balances.');
  expect(exitCode).toBe(0);
  expect(['requests', 'accepted', 'stored', 'duplicates', 'lost'].map(story.figure)).toEqual([
    10_000, 1_000, 1_000, 0, 0,
  ]);
  expect(story.figure('recovered')).toBeGreaterThan(0);
  expect(story.output).toMatch(/ [1-9]\d* repeats/);
  expect(story.pids()).toHaveLength(4);
  expect(story.pids().filter(isAlive)).toEqual([]);
});

it('fails when an order goes missing, balances on the next run, and spares other keys', async () => {
  await redis.client.xadd('stream.orders', '1-1', 'owner', 'someone else');

  const robbed = tellStory(redis.url);
  await robbed.reaches('kill -9');
  const [stream] = await redis.client.keys('flash-sale:*:stream.orders');
  // The newest entry is far behind the backlog, so no worker has read it.
  await until(async () => (await redis.client.xlen(stream!)) === 1_000);
  const entries = await redis.client.xrevrange(stream!, '+', '-', 'COUNT', 2);
  await redis.client.xdel(stream!, entries[1]![0]);

  expect(await robbed.exitCode).toBe(1);
  expect(robbed.output).toContain('does NOT balance: an accepted order is not in the database.');
  expect(['stored', 'lost'].map(robbed.figure)).toEqual([999, 1]);

  const honest = tellStory(redis.url);
  expect(await honest.exitCode).toBe(0);
  expect(await redis.client.keys('*')).toEqual(['stream.orders']);
  expect(await redis.client.xlen('stream.orders')).toBe(1);
  expect(await redis.client.xinfo('GROUPS', 'stream.orders')).toEqual([]);
});

it.each(['The API is up', 'kill -9'])('leaves no process after Ctrl-C at "%s"', async (step) => {
  const story = tellStory();
  await story.reaches(step);
  const children = childrenOf(story.pid);
  expect(children.filter(isAlive).length).toBeGreaterThanOrEqual(2);

  process.kill(-story.pid, 'SIGINT');

  expect(await story.exitCode).toBe(130);
  expect([...children, ...story.pids()].filter(isAlive)).toEqual([]);
});

it('says so when the Redis at REDIS_URL refuses it, without printing the password', async () => {
  const story = tellStory(redis.url.replace('//', '//nobody:hunter2@'));

  expect(await story.exitCode).toBe(1);
  expect(story.output).toMatch(/WRONGPASS.*REDIS_URL/);
  expect(story.output).not.toContain('hunter2');
});
