// What is sent, and how it is handled. All that there is to a message follows from its number.
export const PRODUCERS = 2;
export const WORKERS = 3;
export const RATE_LIMITED = { concurrency: 4, rateLimit: { max: 20, per: 100 } };

/** Each queue, as often as its share of the messages. */
const MIX = Object.entries({
  stream: 3,
  list: 3,
  delayed: 3,
  ordered: 2,
  partitioned: 2,
  batched: 2,
  deduplicated: 1,
  limited: 1,
}).flatMap(([queue, share]) => Array(share).fill(queue));

/** Numbers go in pairs, one from each producer, so that both race to send one deduplication id. */
export const pairOf = (n) => Math.floor(n / PRODUCERS);
export const queueOf = (n) => MIX[pairOf(n) % MIX.length];

/** A key belongs to one producer, so its numbers rise in the order of sending. */
export const keyOf = (n) => n % (50 * PRODUCERS);
export const isOrdered = (n) => ['ordered', 'partitioned'].includes(queueOf(n));

/** Of mixed sizes, most are 200 B, and a few are 10 KB, 200 KB or 1 MB. The mean is about 3 KB. */
const sizeOf = (n) => (n % 1_499 === 0 ? 1e6 : n % 151 === 0 ? 2e5 : n % 11 === 0 ? 1e4 : 200);
export const payloadOf = (n, hasMixedSizes) => String(n).padEnd(hasMixedSizes ? sizeOf(n) : 0, 'x');
export const numberOf = (payload) => Number.parseInt(payload, 10);

export const failsOnce = (n) => n % 97 === 0;
export const failsAlways = (n) => n % 1_009 === 0;
