import { until } from '../../support/until.js';
import { delayed, failure, FAR, group, list, refuse, type Stage } from './stage.js';

export async function recordAtMostOnce(stage: Stage): Promise<void> {
  const queue = group('clicks', { atMostOnce: true });
  const app = await stage.open();
  const worker = await stage.work(queue, (payload) => {
    if (payload !== 'done') throw failure('the database is down');
  });
  await app.send(queue, 'done');
  await app.send(queue, 'dead', { headers: { trace: 'dead' } });
  const id = await app.send(queue, 'redriven');
  await app.untilStats(queue, { dead: 2 });
  await worker.close();

  await app.send(queue, 'lost');
  await (await stage.hold(queue)).kill();
  await app.admin.redrive(queue.target, [id as string]);
  await app.send(queue, 'waiting');
  await app.close();
}

/** Each kind of payload, both dead and waiting, in a paused queue of each kind. */
export async function recordPayloads(stage: Stage): Promise<void> {
  const bytes = Buffer.from([0xff, 0x00, 0xfe, 0x0a]);
  const values: [payload: unknown, options?: object][] = [
    [{ id: 7, tags: ['你好', null], price: 1.5 }],
    ['two\nlines, 你好', { codec: 'text' }],
    ['mq1:meta is only text here', { codec: 'text' }],
    [bytes],
    [bytes, { headers: { type: 'image/png', size: 4 } }],
  ];
  const fields: typeof values = [
    [{ id: 7, note: '你好' }, { codec: 'fields' }],
    [{ id: 8 }, { codec: 'fields', headers: { tenant: 'eu' } }],
  ];

  const app = await stage.open();
  for (const queue of [group('kinds:stream'), list('kinds:list'), delayed('kinds:delayed')]) {
    const all = queue.on === 'stream' ? [...values, ...fields] : values;
    // Bare bytes would be refused by the library, with a stack that has this machine's paths.
    const codec = queue.on === 'stream' ? undefined : 'buffer';
    const worker = await stage.work(queue, refuse, { name: 'Kinds.handle', codec });
    for (const [index, message] of all.entries()) {
      await app.send(queue, ...message);
      await app.untilStats(queue, { dead: index + 1 });
    }
    await worker.close();
    await app.admin.pause(queue.target);
    for (const message of all) await app.send(queue, ...message);
  }
  await app.close();
}

/** The grants of a rate limit, and a deduplication window on a list and on a stream. */
export async function recordFlowControl(stage: Stage): Promise<void> {
  const texts = list('texts', { rateLimit: { max: 100, per: 60_000 } });
  const app = await stage.open();
  const worker = await stage.work(texts, () => {});
  await app.send(texts, 'done');
  await app.untilStats(texts);
  await worker.close();
  for (const queue of [texts, group('webhooks')]) {
    await app.send(queue, 'first', { deduplicate: { id: 'event-7', window: FAR } });
  }
  await app.close();
}

/** A retention that only a send has named, and that has already trimmed. */
export async function recordRetention(stage: Stage): Promise<void> {
  const queue = group('readings');
  const app = await stage.open();
  const worker = await stage.work(queue, () => {});
  for (const n of [1, 2, 3]) await app.send(queue, n, { retention: { maxLength: 2 } });
  await app.untilStats(queue);
  await until(async () => (await app.admin.range('readings')).length === 2);
  await worker.close();
  for (const n of [4, 5, 6]) await app.send(queue, n);
  await app.close();
}

/** Each rule for naming a queue's own keys: a hash tag, braces that are no tag, and neither. */
export async function recordNames(stage: Stage): Promise<void> {
  const app = await stage.open();
  for (const queue of [group('{eu}orders'), list('a{}b'), delayed('deadlines')]) {
    const worker = await stage.work(queue, refuse);
    await app.send(queue, 'dead');
    await app.untilStats(queue, { dead: 1 });
    await worker.close();
    await app.send(queue, 'waiting');
  }
  await app.close();
}
