import { setTimeout as sleep } from 'node:timers/promises';

const DRAIN_TIMEOUT = 30_000;
const STORED_BEFORE_CRASH = 100;

/** Kills a worker in mid-sale, and returns the ids of the orders that it died holding. */
export async function killBusyWorker(shop) {
  const [victim] = shop.workers;
  const isBusy = async () =>
    (await countStored(shop)) >= STORED_BEFORE_CRASH && (await heldBy(shop, victim)).length > 0;
  if (!(await waitFor(shop, isBusy))) {
    throw new Error(`The worker never got busy. It logged:\n${victim.output}`);
  }

  await victim.kill('SIGKILL');
  // Read again after its death, when it can no longer acknowledge any of them.
  const held = await heldBy(shop, victim);
  shop.say(`kill -9 ${victim.pid}: that worker died holding ${held.length} orders`);
  return held;
}

/** Waits until every order is acknowledged. If it gives up, the ledger shows what is missing. */
export async function untilDrained(shop) {
  const { redis, queue } = shop;
  shop.say(`${await countStored(shop)} orders stored; waiting for the other worker to finish`);
  const drained = await waitFor(shop, async () => {
    const { 'last-generated-id': last } = record(await redis.xinfo('STREAM', queue.stream));
    const [group] = (await redis.xinfo('GROUPS', queue.stream)).map(record);
    return group['last-delivered-id'] === last && group.pending === 0;
  });
  shop.say(drained ? 'Every order is acknowledged' : 'Gave up waiting');
}

async function heldBy({ redis, queue: { stream, group } }, worker) {
  const pending = await redis.xpending(stream, group, '-', '+', 10_000);
  // A consumer is named `<host>-<pid>-<random>`.
  const ownName = new RegExp(`-${worker.pid}-[0-9a-f]+$`);
  const ids = pending.filter(([, consumer]) => ownName.test(consumer)).map(([id]) => id);
  const entries = await Promise.all(ids.map((id) => redis.xrange(stream, id, id)));
  return entries.map(([[, fields]]) => record(fields).orderId);
}

async function countStored({ db }) {
  const { rows } = await db.execute('SELECT count(*) AS stored FROM orders');
  return Number(rows[0].stored);
}

async function waitFor({ signal }, condition) {
  const deadline = performance.now() + DRAIN_TIMEOUT;
  while (!(await condition())) {
    if (performance.now() > deadline) return false;
    await sleep(20, undefined, { signal });
  }
  return true;
}

/** Redis's `[name, value, name, value]` as an object. */
function record(flat) {
  return Object.fromEntries(flat.flatMap((name, i) => (i % 2 ? [] : [[name, flat[i + 1]]])));
}
