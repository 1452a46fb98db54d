import type { Redis } from 'ioredis';
import { delayed, failure, FAR, mq, refuse, SOON, type Stage } from './stage.js';

/** The ways in which the members of a delayed set are named, and names that are used twice. */
export async function recordDelayedIds(stage: Stage, client: Redis): Promise<void> {
  const queue = delayed('reminders');
  const app = await stage.open();
  const worker = await stage.work(
    queue,
    (payload: string) => {
      if (payload.includes('dead')) refuse();
      throw payload === 'postponed far' ? new mq.PostponeError(FAR) : failure('not yet');
    },
    { backoff: () => SOON },
  );
  await app.send(queue, 'dead once', { id: 'twice' });
  await app.untilStats(queue, { dead: 1 });
  await app.send(queue, 'dead again', { id: 'twice' });
  await app.send(queue, 'generated dead');
  await client.zadd('reminders', Date.now(), 'bare dead', Date.now(), 'bare retrying');
  await app.send(queue, 'older', { id: 'again' });
  await app.send(queue, 'postponed far', { id: 'later' });
  await app.untilStats(queue, { retrying: 3, dead: 4 });
  await worker.close();

  await app.send(queue, 'newer', { id: 'again', delay: SOON });
  await app.send(queue, 'generated waiting');
  await client.zadd('reminders', 1.7e12, 'bare in milliseconds', 1.7e9, 'bare in seconds');
  await app.close();
}
