import { expect, it } from '@jest/globals';
import { UnrecoverableError } from 'nestjs-redis-mq';
import { range, useApps } from '../support/app.js';
import { billing, deadLetter, HOSTILE, RAW_CONTROL, useCli } from '../support/cli.js';
import { steered, untilState, working } from '../support/jobs.js';
import { useRedis } from '../support/redis.js';
import { until } from '../support/until.js';

const redis = useRedis();
const start = useApps(redis);
const cli = useCli(redis);

it('finds messages, and goes on where it stopped', async () => {
  await deadLetter(start, [{ error: `Order 4711 ${HOSTILE}` }, { error: 'Other' }]);
  await (
    await start()
  ).streams.addMany(
    'orders',
    range(5_000).map((n) => ({ order: `#${n}.` })),
  );
  const { code, out } = await cli.run('find', 'orders', '#4711.');
  expect([code, out]).toEqual([
    0,
    expect.stringMatching(/^waiting .*#4711[^]*Found 1 among 5,002 messages/m),
  ]);
  expect((await cli.run('find', 'orders', 'order 4711')).out).not.toMatch(RAW_CONTROL);

  const first = await cli.run('find', 'orders', '#471', '--limit', '6', '--json');
  const cursor = /--cursor (\S+)/.exec(first.err)![1]!;
  const rest = await cli.json('find', 'orders', '#471', '--cursor', cursor);
  expect(new Set([...JSON.parse(first.out), ...rest].map(({ id }) => id)).size).toBe(11);
  expect(rest).toHaveLength(5);
  expect((await cli.run('find', 'orders', 'nothing')).code).toBe(1);
  expect(await cli.json('peek', 'orders', '--newest', '-n', '1')).toMatchObject([
    { payload: { order: '#4999.' } },
  ]);
});

it('counts dead letters by cause, and purges one', async () => {
  await deadLetter(
    start,
    ['Order 1 lost', 'Order 2 lost', 'Timeout'].map((error) => ({ error })),
  );
  expect((await cli.run('dead', 'causes', 'orders')).out).toMatch(
    /^ +2 .* Order # lost\n +1 .* Timeout$/m,
  );
  expect(await cli.json('dead', 'list', 'orders', '--newest', '-n', '1')).toMatchObject([
    { error: 'Timeout' },
  ]);
  expect(await cli.run('dead', 'purge', 'orders', '--cause', 'Order', '-y')).toMatchObject({
    code: 1,
    err: expect.stringContaining('Order # lost'),
  });
  expect(await cli.json('dead', 'purge', 'orders', '--cause', 'Order # lost', '-y')).toMatchObject({
    count: 2,
  });
  expect(await (await start()).admin.stats(billing)).toMatchObject({ dead: 1 });
});

it('cancels one of two jobs that share an id, by the serial that it was shown with', async () => {
  const { handle, run } = steered();
  const app = await start(working(handle));
  await app.jobs.add('work', 'old', { id: 'x' });
  const { ctx, end } = await run(0);
  await app.jobs.add('work', 'new', { id: 'x', ifPending: 'replace' });
  const [{ serial }] = await cli.json('job', 'list', 'work', '--state', 'active');
  expect((await cli.run('job', 'list', 'work', '--state', 'active')).out).toContain(serial);
  expect(await cli.run('job', 'cancel', 'work', 'x')).toMatchObject({
    code: 1,
    err: expect.stringContaining(`--serial, oldest first: ${serial}, `),
  });
  await cli.json('job', 'cancel', 'work', 'x', '--serial', serial);
  await until(() => ctx.signal.aborted);
  end(ctx.signal.reason);
  const { end: endNew } = await run(1);
  expect(await cli.run('job', 'cancel', 'work', 'x', '--serial', serial)).toMatchObject({
    code: 1,
    err: expect.stringContaining('has ended or gone'),
  });
  endNew(new UnrecoverableError('Not cancelled'));
  await untilState(app, 'x', 'dead');
});

it('lists, shows, cancels and retries jobs', async () => {
  const { handle, run } = steered();
  const app = await start(working(handle));
  await app.jobs.add('work', 'first', { id: 'a' });
  await (await run(0)).ctx.progress({ done: 2, total: 5 });
  await app.jobs.add('work', 'second', { id: 'b', key: 'acme' });
  expect((await cli.run('job', 'list', 'work', '--state', 'active')).out).toMatch(
    /^a .* ####\.{6} 40% +"first"$/m,
  );
  expect(await cli.json('job', 'keys', 'work')).toEqual([{ key: 'acme', waiting: 1 }]);
  await cli.json('job', 'cancel', 'work', 'b');
  expect(await cli.run('job', 'cancel', 'work', 'b')).toMatchObject({
    code: 1,
    err: expect.stringContaining('cancelled already'),
  });

  (await run(0)).end(new UnrecoverableError('Broken'));
  await untilState(app, 'a', 'dead');
  await cli.json('job', 'retry', 'work', 'a');
  (await run(1)).end({ url: '/a.csv' });
  await untilState(app, 'a', 'completed');
  expect((await cli.run('job', 'show', 'work', 'a')).out).toMatch(/^Result +{"url":"\/a.csv"}$/m);
  expect(await cli.json('find', 'work', 'a.csv')).toMatchObject([
    { id: 'a', state: 'completed', result: { url: '/a.csv' } },
  ]);
  expect((await cli.run('job', 'list', 'wrok')).code).toBe(1);
});

it('adds a job and waits for its result', async () => {
  await start(
    working((n) =>
      n > 0 ? { double: 2 * n } : Promise.reject(new UnrecoverableError('Too small')),
    ),
  );
  expect(await cli.run('send', 'work', '21', '--wait')).toMatchObject({
    code: 0,
    out: '{"double":42}\n',
  });
  expect(await cli.run('send', 'work', '0', '--wait')).toMatchObject({
    code: 1,
    err: expect.stringContaining('Too small'),
  });
  expect(
    (await cli.run('send', 'work', '1', '--wait', '--delay', '1h', '--timeout', '50ms')).code,
  ).toBe(1);
});
