import { expect, it } from '@jest/globals';
import { OnDelayedMessage, OnListItem, OnStreamMessage } from 'nestjs-redis-mq';
import { handler, useApps } from '../support/app.js';
import { useRedis } from '../support/redis.js';
import { untilStats } from '../support/stats.js';

// Users have this in their Redis. These commands never change: a new format gets a new file.

const redis = useRedis();
const start = useApps(redis);
const store = async (...commands: (string | number)[][]) => {
  for (const [name, ...args] of commands) await redis.client.call(name as string, ...args);
};
const DEAD_WORKER = '{"seen":1,"lease":100,"handler":"Gone.handle"}';
const DEAD_RECORD = '{"attempts":10,"error":"no","stack":"Error: no"}';

async function drain(decorator: MethodDecorator, target) {
  const runs: unknown[] = [];
  const record = (payload, ctx) => runs.push([payload, ctx.attempt, ctx.headers]);
  const app = await start({ providers: [handler(decorator, record)] });
  expect(await app.admin.deadLetters(target)).toMatchObject([
    { payload: 'dead', error: 'no', stack: 'Error: no', attempts: 10, failedAt: new Date(5) },
  ]);
  await app.admin.redrive(target);
  await untilStats(app, target);
  return runs;
}

const EVERY_STATE = [
  ['waiting', 1, { a: 'b' }],
  ['held', 2, {}],
  ['retrying', 4, {}],
  ['dead', 1, {}],
];

it('opens a stream', async () => {
  const own = 's:mq{s}:';
  const ledger = `${own}group:g:`;
  await store(
    ['XADD', 's', '1-0', 'mq1:json', '"held"'],
    ['XADD', 's', '2-0', 'mq1:text', 'retrying'],
    ['XADD', 's', '3-0', 'mq1:meta', '{"key":"k"}', 'mq1:json', '"head"'],
    ['XADD', 's', '4-0', 'mq1:meta', '{"key":"k"}', 'mq1:json', '"behind"'],
    ['XADD', 's', '5-0', 'mq1:meta', '{"headers":{"a":"b"}}', 'mq1:json', '"waiting"'],
    ['XGROUP', 'CREATE', 's', 'g', '0'],
    ['XREADGROUP', 'GROUP', 'g', 'gone', 'COUNT', 1, 'STREAMS', 's', '>'],
    ['XREADGROUP', 'GROUP', 'g', 'mq:ledger', 'COUNT', 3, 'STREAMS', 's', '>'],
    ['HSET', `${ledger}workers`, 'gone', DEAD_WORKER],
    ['ZADD', `${ledger}due`, 1, '2-0', 0, '3-0'],
    ['HSET', `${ledger}lanes`, 'tail k', '4-0', '3-0', '4-0 k', '4-0', ' k', 'behind', 1],
    ['ZADD', `${ledger}dead`, 5, '0-1'],
    ['HSET', `${ledger}records`, '2-0', '{"attempts":3}', '0-1', DEAD_RECORD],
    ['HSET', `${ledger}bodies`, '0-1', '8:mq1:json6:"dead"'],
    ['ZADD', `${own}schedule`, 1e12, 'id'],
    ['HSET', `${own}payloads`, 'id', '4:XADD1:*9:mq1:bytes7:delayed'],
  );
  const runs = await drain(OnStreamMessage('s', { group: 'g' }), { stream: 's', group: 'g' });
  const others = [
    ['head', 1, {}],
    ['behind', 1, {}],
    [Buffer.from('delayed'), 1, {}],
  ];
  expect(new Set(runs)).toEqual(new Set([...EVERY_STATE, ...others]));
});

const ledgerOf = (own: string, suffix: string) => [
  ['HSET', `${own}workers`, 'gone', DEAD_WORKER],
  ['HSET', `${own}held`, `gone 1-1000${suffix}`, '"held"'],
  ['ZADD', `${own}due`, 1, `1-1001${suffix}`],
  ['ZADD', `${own}dead`, 5, `1-1002${suffix}`],
  ['HSET', `${own}records`, `1-1001${suffix}`, '{"attempts":3}', `1-1002${suffix}`, DEAD_RECORD],
  ['HSET', `${own}bodies`, `1-1001${suffix}`, 'retrying', `1-1002${suffix}`, '"dead"'],
];
const WAITING = 'mq1:meta {"headers":{"a":"b"}}\n"waiting"';

it('opens a list', async () => {
  await store(
    ['LPUSH', '{t}l', WAITING],
    ...ledgerOf('{t}l:mq:', ''),
    ['ZADD', '{t}l:mq:schedule', 1e12, 'id'],
    ['HSET', '{t}l:mq:payloads', 'id', '5:LPUSH9:"delayed"'],
  );
  const runs = await drain(OnListItem('{t}l'), { list: '{t}l' });
  expect(new Set(runs)).toEqual(new Set([...EVERY_STATE, ['delayed', 1, {}]]));
});

it('opens a delayed set', async () => {
  await store(
    ['ZADD', 'z', 1e12, 'id'],
    ['HSET', 'z:mq{z}:payloads', 'id', WAITING],
    ...ledgerOf('z:mq{z}:', ' order-7'),
  );
  expect(new Set(await drain(OnDelayedMessage('z'), { delayed: 'z' }))).toEqual(
    new Set(EVERY_STATE),
  );
});
