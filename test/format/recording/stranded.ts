import { deepStrictEqual, equal } from 'node:assert';
import type { Redis } from 'ioredis';
import { dump } from '../../support/dump.js';
import { until } from '../../support/until.js';
import { FAR, job, type Stage } from './stage.js';

/** When this many jobs end in one tick, a742f14 lets go of them and then fails to store their end. */
const COUNT = 4_000;
const PLAIN_KEPT = 3;

/** Strands jobs for real, and then deletes most of those that are alike. */
export async function recordStranded(stage: Stage, client: Redis): Promise<void> {
  const queue = job('thumbnails', { concurrency: COUNT, perKey: { concurrency: 1 } });
  const app = await stage.open();
  const special = {
    'with an id': {},
    'with a result': {},
    'with progress': {},
    'with a key': { key: 'acme' },
    'with a ttl': { ttl: FAR },
    watched: {},
    cancelled: {},
    superseded: {},
  };
  for (const [id, options] of Object.entries(special))
    await app.jobs.add('thumbnails', id, { id, ...options });
  const payloads = Array<string>(COUNT - Object.keys(special).length).fill('plain');
  const plain = await app.jobs.addMany('thumbnails', payloads);

  let release!: () => void;
  const released = new Promise<void>((resolve) => (release = resolve));
  let started = 0;
  const worker = await stage.work(queue, async (state: string, ctx) => {
    if (state === 'with progress') await ctx.progress({ rows: 7 });
    started++;
    await released;
    return state === 'with a result' ? 'stored' : undefined;
  });
  await until(() => started === COUNT);
  await (await stage.watch(client, 'thumbnails', ['watched'])).kill();
  await app.jobs.cancel('thumbnails', 'cancelled');
  await app.jobs.add('thumbnails', 'blocked', { id: 'superseded', ifPending: 'replace' });
  release();
  await app.untilStats(queue, { waiting: 1 });
  await worker.close();
  for (const id of [plain[0]!.id, plain.at(-1)!.id, 'with a result'])
    equal((await app.jobs.get('thumbnails', id))?.state, 'active');
  await app.close();

  await deleteAlike(
    client,
    plain.map(({ id }) => id),
  );
}

/** Fails unless these jobs differ in nothing but their time, and leave no trace once they are deleted. */
async function deleteAlike(client: Redis, tokens: string[]) {
  const factsKey = 'thumbnails:mq{thumbnails}:facts';
  const facts = await client.hmget(factsKey, ...tokens);
  equal(new Set(facts.map((json) => json!.replace(/"startedAt":\d+/, ''))).size, 1);

  const extra = tokens.slice(PLAIN_KEPT);
  await client.hdel('thumbnails', ...extra);
  await client.hdel(factsKey, ...extra);
  // The receipts of sends list their ids, and would expire in a minute.
  await client.del(await client.keys('thumbnails:*:receipt:*'));
  const rest = JSON.stringify(await dump(client));
  deepStrictEqual(
    extra.filter((token) => rest.includes(token)),
    [],
  );
}
