import { describe, expect, it } from '@jest/globals';
import {
  InvalidPayloadError,
  OnListItem,
  OnStreamMessage,
  UnrecoverableError,
} from 'nestjs-redis-mq';
import { handler, range, useApps } from '../support/app.js';
import { useRedis } from '../support/redis.js';
import { sources } from '../support/sources.js';
import { untilStats } from '../support/stats.js';
import { until } from '../support/until.js';

// The largest message that the manual allows arrives whole, and a larger one is refused.

const redis = useRedis();
const start = useApps(redis);

const MIB = 2 ** 20;
const group = { stream: 'work', group: 'workers' };

/** The size that counts against `maxMessageSize`, which includes what is stored around the payload. */
async function sizeOfSend(send: Promise<unknown>) {
  const error = await send.catch((thrown) => thrown);
  expect(error).toBeInstanceOf(InvalidPayloadError);
  return Number(/has (\d+) bytes, and maxMessageSize is/.exec(error.message)![1]);
}

it.each(sources)('$title takes a message of 8 MiB, and no byte more', async ({ on, send }) => {
  const lengths: number[] = [];
  const note = (bytes: Buffer) => void lengths.push(bytes.length);
  const app = await start({ providers: [handler(on({ codec: 'buffer' }), note)] });
  const around = (await sizeOfSend(send(app, Buffer.alloc(9 * MIB)))) - 9 * MIB;
  expect(around).toBeLessThan(50);
  const most = 8 * MIB - around;
  expect(await sizeOfSend(send(app, Buffer.alloc(most + 1)))).toBe(8 * MIB + 1);
  await send(app, Buffer.alloc(most));
  expect(await until(() => lengths[0])).toBe(most);
});

it('dead-letters what another program sends from one byte above maxMessageSize', async () => {
  const lengths: number[] = [];
  const note = (bytes: Buffer) => void lengths.push(bytes.length);
  const app = await start({ providers: [handler(OnListItem('work', { codec: 'buffer' }), note)] });
  await redis.client.lpush('work', Buffer.alloc(8 * MIB + 1), Buffer.alloc(8 * MIB));
  await untilStats(app, { list: 'work' }, { dead: 1 });
  expect(lengths).toEqual([8 * MIB]);
});

describe('a stream entry', () => {
  const fields = (count: number) => Object.fromEntries(range(count).map((n) => [`f${n}`, `${n}`]));

  /** Gives the run of the one entry after it has failed, died and been redriven. */
  async function afterRedrive(options?: object) {
    const runs: unknown[] = [];
    function handle(payload, { headers }) {
      if (runs.push({ payload, headers }) <= 2) throw new Error('no');
    }
    const on = OnStreamMessage('work', { group: 'workers', attempts: 2, backoff: 0, ...options });
    const app = await start({ providers: [handler(on, handle)] });
    await until(() => runs.length === 2);
    await untilStats(app, group, { dead: 1 });
    expect(await app.admin.deadLetters(group)).toMatchObject([runs[0]!]);
    await app.admin.redrive(group);
    await untilStats(app, group);
    return runs[2];
  }

  it.each([
    ['at once', {}],
    ['after a delay', { delay: 1 }],
    ['with every other option', { key: 'k', ttl: 60_000, maxLen: 10, approximate: true }],
  ])('takes 3,000 fields and any number of headers, sent %s', async (_, options) => {
    const app = await start();
    const headers = fields(10_000);
    const deduplicate = { id: 1, window: 60_000 };
    const add = (count: number) =>
      app.streams.add('work', fields(count), { codec: 'fields', headers, deduplicate, ...options });
    await expect(add(3_001)).rejects.toThrow('3000 fields at most');
    await add(3_000);
    expect(await afterRedrive()).toEqual({ payload: fields(3_000), headers });
  });

  it.each([{}, { ordered: true }])(
    'of another program may have more fields than Lua can unpack (%j)',
    async (options) => {
      await redis.client.xadd('work', '*', ...Object.entries(fields(10_000)).flat());
      expect(await afterRedrive(options)).toEqual({ payload: fields(10_000), headers: {} });
    },
  );
});

it("keeps 4,000 characters of a dead letter's error, and 16,000 of its stack", async () => {
  function fail(extra: number) {
    const error = new UnrecoverableError(`${'m'.repeat(3_999 + extra)}$`);
    error.stack = `${error.message.padEnd(15_999 + extra, 's')}$`;
    throw error;
  }
  const app = await start({ providers: [handler(OnListItem('work'), fail)] });
  await app.lists.pushMany('work', [0, 1]);
  await untilStats(app, { list: 'work' }, { dead: 2 });
  const letters = await app.admin.deadLetters({ list: 'work' });
  const shown = letters.map(({ error, stack }) =>
    [error, stack].flatMap((text) => [text.length, text.endsWith('$')]),
  );
  expect(shown).toEqual([
    [4_000, true, 16_000, true],
    [4_000, false, 16_000, false],
  ]);
});
