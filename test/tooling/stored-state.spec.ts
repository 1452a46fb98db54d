import { beforeEach, describe, expect, it } from '@jest/globals';
import {
  OnDelayedMessage,
  OnJob,
  OnListItem,
  OnSchedule,
  OnStreamMessage,
  UnrecoverableError,
} from 'nestjs-redis-mq';
import { gate, handler, useApps } from '../support/app.js';
import { useRedis } from '../support/redis.js';
import { findStateFaults } from '../support/stored-state/index.js';
import { until } from '../support/until.js';

const redis = useRedis();
const start = useApps(redis);

const LATER = 600_000;
const FATES = ['die', 'retry', 'hang'];

/** Brings each kind of queue to a state with messages in all its places, and gives that as dumps of its keys. */
async function record() {
  const { open, opened } = gate();
  const common = { concurrency: 10, backoff: LATER };
  async function handle(fate: string, ctx) {
    if (fate === 'die') throw new UnrecoverableError('Dead');
    if (fate === 'retry') throw new Error('Again');
    if (fate === 'hang') await opened;
    if (fate === 'succeed') await ctx.progress(1);
    return fate;
  }
  const app = await start({
    providers: [
      OnListItem('list', common),
      OnDelayedMessage('delayed', common),
      OnStreamMessage('stream', { ...common, group: 'plain' }),
      OnStreamMessage('stream', { ...common, group: 'ordered', ordered: true }),
      OnJob('job', { ...common, perKey: { concurrency: 1, rateLimit: { max: 9, per: LATER } } }),
      OnSchedule({ every: LATER }, { name: 'report' }),
    ].map((decorator) => handler(decorator, handle)),
  });

  const entries: Record<string, string | null> = {};
  for (const fate of FATES) {
    await app.lists.push('list', fate);
    await app.delayed.schedule('delayed', fate, { id: fate, delay: 0 });
    entries[fate] = await app.streams.add('stream', fate, { key: fate });
    await app.jobs.add('job', fate, { id: fate, key: fate });
  }
  await app.lists.push('list', 'later', { delay: LATER });
  await app.delayed.schedule('delayed', 'later', { id: 'later', delay: LATER });
  await app.streams.add('stream', 'later', { delay: LATER });
  entries.behind = await app.streams.add('stream', 'hang', { key: 'hang' });
  await app.jobs.add('job', 'succeed', { id: 'succeed' });
  await app.jobs.add('job', 'later', { id: 'later', delay: LATER, ttl: LATER });
  await app.jobs.add('job', 'parked', { id: 'parked', key: 'hang' });
  await app.scheduler.set('job', 'tenant', { every: 1_000 * LATER, payload: 'tick' });

  await app.jobs.result('job', 'succeed');
  for (const [target, active] of [
    [{ list: 'list' }, 1],
    [{ delayed: 'delayed' }, 1],
    [{ stream: 'stream', group: 'plain' }, 2],
    [{ stream: 'stream', group: 'ordered' }, 1],
    [{ job: 'job' }, 1],
  ] as const)
    await until(async () => {
      expect(await app.admin.stats(target)).toMatchObject({ active, retrying: 1, dead: 1 });
      return true;
    });
  await until(() => redis.client.exists(keyOf('job', 'parked')));
  await until(() => redis.client.hexists(keyOf('stream', 'group:ordered:lanes'), 'behind'));
  await app.admin.pause({ job: 'job' });
  await app.jobs.add('job', 'waiting', { id: 'waiting' });
  await app.jobs.cancel('job', 'hang');
  const { hang } = await redis.client.hgetall(keyOf('job', 'ids'));
  await app.jobs.add('job', 'blocked', { id: 'hang', ifPending: 'replace' });

  const ids = await redis.client.hgetall(keyOf('job', 'ids'));
  const jobs = { ...ids, blocked: ids.hang, hang };
  const dumps = (await redis.client.callBuffer(
    'EVAL',
    `local dumps = {}
    for i, key in ipairs(redis.call('KEYS', '*')) do dumps[i] = { key, redis.call('DUMP', key) } end
    return dumps`,
    0,
  )) as [key: Buffer, dump: Buffer][];
  open();
  await app.close();
  return { dumps, names: { job: jobs, stream: entries } as Record<string, object> };
}

const keyOf = (queue: string, name: string) =>
  name === 'queue' ? queue : `${queue}:mq{${queue}}:${name}`;

let recorded: Awaited<ReturnType<typeof record>>;

beforeEach(async () => {
  recorded ??= await record();
  await redis.client.flushall();
  await Promise.all(recorded.dumps.map(([key, dump]) => redis.client.restore(key, 0, dump)));
});

/**
 * Each case is commands on the keys of `queue`, and a fault that they must cause. `$name` stands for the token of
 * a job or an entry.
 */
function finds(queue: string, cases: [commands: string, fault: string][], prefix = '') {
  const fill = (text: string) =>
    text.replace(/\$(\w+)/g, (_, name) => recorded.names[queue]![name]);

  it.each(cases)('after %s: %s', async (commands, fault) => {
    for (const line of commands.split('; ')) {
      const [command, name, ...args] = line.match(/'.*?'|\S+/g)!;
      const key = name === 'queue' ? queue : keyOf(queue, prefix + name);
      await redis.client.call(command, key, ...args.map((arg) => fill(arg.replaceAll("'", ''))));
    }
    const faults = await findStateFaults(redis.client);
    expect(faults).toContainEqual(expect.stringContaining(fill(fault)));
    expect(faults.filter((each) => !each.startsWith(`${queue}: `))).toEqual([]);
  });
}

it('finds nothing wrong with what the library stores', async () => {
  expect(await findStateFaults(redis.client)).toEqual([]);
});

it.each([
  ['{shop}orders', '{shop}orders:mq:'],
  ['a{}b', 'a%7B%7Db:mq{1}:'],
  ['list:mq{list}:letters', 'list:mq{list}:letters:mq:'],
])('finds the keys of the queue %s', async (queue, prefix) => {
  await redis.client.zadd(`${prefix}due`, 0, 'x');
  expect(await findStateFaults(redis.client)).toEqual([`${queue}: bodies lacks "x"`]);
});

describe.each([
  ['list', ''],
  ['delayed', ''],
  ['stream', 'group:ordered:'],
  ['job', ''],
])('the ledger of a %s', (queue, prefix) => {
  finds(
    queue,
    [
      ['ZADD due 0 x; ZADD dead 1 x', '"x" is in due and dead'],
      ["HSET held 'a x' 1 'b x' 1", '"x" is in held and held'],
      ['DEL workers', 'workers lacks'],
      ['DEL due', 'records has the stray'],
      ['HSET bodies x 1', 'bodies has the stray "x"'],
      ['DEL records', 'records lacks'],
      ['DEL stacks', 'stacks lacks'],
      ['HSET stacks s at', 'stacks has the stray "s"'],
      ['HSET records x {"trace":"s"}; HSET stacks s at #s 2', 'stacks has 2 for "#s", not 1'],
    ],
    prefix,
  );
});

describe('a list', () => {
  finds('list', [
    ['DEL bodies', 'bodies lacks'],
    ['DEL payloads', 'payloads lacks'],
    ['DEL schedule', 'payloads has the stray'],
  ]);
});

describe('a delayed set', () => {
  finds('delayed', [
    ['DEL bodies', 'bodies lacks'],
    ['ZREM queue later', 'payloads has the stray "later"'],
    ['DEL taken', 'taken lacks "5:retry'],
    ['DEL held', 'taken has the stray "4:hang'],
    ['DEL buried', 'buried lacks "3:die'],
  ]);
});

describe('a stream', () => {
  finds('stream', [['DEL payloads', 'payloads lacks']]);
  finds(
    'stream',
    [
      ['ZADD due 0 $hang', '"$hang" is in due and pending'],
      ['ZADD rewound 0 $die', '"$die" is in dead and rewound'],
      ['DEL due', '"$retry" is pending, but not held, due or in a lane'],
      ['DEL bodies', 'bodies lacks "$die"'],
    ],
    'group:plain:',
  );
  finds(
    'stream',
    [
      ['ZADD due 0 $behind', '"$behind" is in due and lanes'],
      ['DEL held', '"$hang" heads a lane, but is not held or due'],
      ['DEL lanes', '"$behind" is pending, but not'],
      ['HDEL lanes $behind', 'breaks at "$behind"'],
      ["HSET lanes $behind ' retry'", 'breaks at "$behind"'],
      ["HSET lanes $behind '$hang hang'", '"$hang" is in a lane, but behind no head'],
      ["HSET lanes $retry ' hang'", 'the key "hang" has two lanes'],
      ["HSET lanes 'tail hang' $hang", 'lanes has $hang for "tail hang", not $behind'],
      ['HINCRBY lanes behind 1', 'lanes has 2 for "behind", not 1'],
    ],
    'group:ordered:',
  );
});

describe('jobs', () => {
  const ended = '"state":"completed","endedAt":1';
  finds('job', [
    ['DEL held', '"$hang" is in no place'],
    ['ZADD schedule 1 $waiting', '"$waiting" is in waiting and schedule'],
    ['ZADD cancelled 1 $succeed', '"$succeed" is in completed and cancelled'],
    ['HDEL queue $waiting', 'queue lacks "$waiting"'],
    ['HSET facts x {}', 'facts has the stray "x"'],
    ['HSET keys x k', 'keys has the stray "x"'],
    ['DEL buried', 'buried lacks "3:die'],

    ['HSET facts $waiting {"state":"active"}', 'is in waiting, but its state is active'],
    ['HSET facts $die {"state":"dead"}', 'is in dead, but its endedAt is undefined'],
    ['ZADD schedule 1 $later', 'schedule has 1 for "$later"'],
    ['DEL expiring', 'expiring lacks "$later"'],
    ['ZADD expiring 1 $hang', 'expiring has the stray "$hang"'],
    ['DEL cancelling', 'cancelling lacks "$hang"'],
    ['HSET cancelling $hang other', 'cancelling has other for "$hang"'],
    ['HSET progress $succeed 100', 'progress has 3 for "$succeed", not 1'],
    ['HSET progress x 1', 'progress has the stray "x"'],

    ['HSET keys $waiting k', 'waiting lacks "800000001:k$waiting"'],
    ['DEL turns', 'turns lacks "800000000:"'],
    ['ZADD turns 1 800000004:hang', 'turns has the stray "800000004:hang"'],
    ['ZADD turns -1 800000000:', 'has a turn of another priority'],
    ['ZADD parked 0 1:k80000000', 'parked has the stray "1:k80000000"'],
    ['DEL running', 'nothing will unpark "hang"'],
    ['ZADD throttled 1 k', 'throttled has the stray "k"'],
    ['HINCRBY running hang 1', 'running has 2 for "hang", not 1'],
    ['DEL grantLog', 'grantLog lacks'],

    ['HSET ids succeed gone', 'ids has "gone" for "succeed"'],
    ['HDEL ids hang', 'ids lacks "hang"'],
    ['HDEL admitted waiting', 'admitted lacks "waiting"'],
    ['HSET admitted succeed $succeed', 'admitted has the stray "succeed"'],
    ["HSET admitted x ''", 'admitted has the stray "x"'],
    ['ZADD holds 1 waiting', '2 jobs of "waiting" may run at once'],
    ['DEL held', 'jobs of "hang" are blocked behind nothing'],

    ['ZADD completed 1 $succeed', 'completed has 1 for "$succeed"'],
    ['HSET results $die 1', 'results has the stray "$die"'],
    ['HSET records $succeed {}', '"$succeed" is history, but has a record'],
    ['ZADD large 1 $die', 'large has the stray "$die"'],
    ['HSET facts $waiting {"payloadDropped":true}', 'is in waiting, but its payload is dropped'],
    ['HSET history bytes 1', 'history counts 1 bytes'],

    [`HSET facts $succeed {${ended},"watchers":{"w":true}}`, 'changed lacks "w$succeed"'],
    ['ZADD changed 0 w$succeed', 'for an unknown watcher'],
    [`DEL completed; HSET facts $succeed {${ended},"trimmed":true}`, 'is kept for no watcher'],
  ]);
});

describe('schedules', () => {
  finds('job', [
    ['DEL recurrenceIds', 'recurrenceIds lacks "tenant"'],
    ['DEL templates', 'templates lacks "tenant"'],
    ['DEL upcoming', 'upcoming lacks "tenant"'],
    ['DEL recurrences', 'upcoming has the stray "tenant"'],
    ['HSET recurrences tenant {"paused":true}', 'upcoming has the stray "tenant"'],
  ]);
  finds('report', [['DEL declared', 'declared lacks "report"']]);
});
