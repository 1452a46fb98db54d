import { summarize } from './statistics.mjs';

export const NAMES = {
  library: 'This library',
  bullmq: 'BullMQ',
  bee: 'Bee-Queue',
  ceiling: 'ioredis by hand',
  nest: "Nest's transport",
};

// A row is a title, a figure, and its targets: what to compare with, and the ratio to reach.
const atLeast = (ratio, rival, figure) => ({ ratio, rival, figure, sign: '≥' });
const atMost = (ratio, rival, figure) => ({ ratio, rival, figure, sign: '≤' });

const HEADLINES = [
  [
    'Drain a stream, concurrency 100 (/s)',
    'stream.drain',
    atLeast(10, 'bullmq'),
    atLeast(0.7, 'ceiling'),
  ],
  ['The same at concurrency 1 (/s)', 'serial.drain', atLeast(20, 'bullmq')],
  ['Drain a list, crash-safe (/s)', 'list.drain', atLeast(8, 'bullmq', 'stream.drain')],
  ['Send, 100 callers (/s)', 'stream.send', atLeast(1.5, 'bullmq'), atLeast(1.5, 'bee')],
  ['Redis CPU a message, send to ack (µs)', 'stream.redisCpu', atMost(0.1, 'bullmq')],
  ['Redis memory a waiting message (B)', 'stream.redisMemory', atMost(0.2, 'bullmq')],
  ['Idle send to handler, median (ms)', 'latency.median', atMost(1, 'bullmq')],
  ['Idle send to handler, p99 (ms)', 'latency.p99', atMost(1, 'bullmq')],
  ['Pub/sub deliveries (/s)', 'pubsub.rate', atLeast(1, 'nest')],
  ['Jobs with results: drain (/s)', 'jobs.drain', atLeast(3, 'bullmq')],
  ['Jobs: add, 100 callers (/s)', 'jobs.send', atLeast(2, 'bullmq')],
  ['Jobs: Redis memory a waiting job (B)', 'jobs.redisMemory', atMost(0.667, 'bullmq')],
  ['Jobs of 10 keys: drain (/s)', 'tenKeys.drain', atLeast(2, 'bullmq', 'jobs.drain')],
  ['Jobs of 1,000 keys: drain (/s)', 'thousandKeys.drain', atLeast(2, 'bullmq', 'jobs.drain')],
];

const OTHERS = [
  ['One awaited send at a time (/s)', 'oneSender.rate'],
  ['A 5 ms handler, concurrency 100 (/s)', 'slowHandler.drain'],
  ['1 ms of network delay: send (/s)', 'remote.send'],
  ['1 ms of network delay: drain (/s)', 'remote.drain'],
  ['10 KB messages: send (/s)', 'large.send'],
  ['10 KB messages: drain (/s)', 'large.drain'],
  ['Ordered, 1,000 keys (/s)', 'ordered.drain'],
  ['Ordered, one key (/s)', 'hotKey.drain'],
  ['Batches of 100 (/s)', 'batch.drain'],
  ['A 5 ms handler, concurrency 20: one worker (/s)', 'oneWorker.drain'],
  ['A 5 ms handler, concurrency 20: two workers (/s)', 'twoWorkers.drain'],
  ['100,000 waiting: drain (/s)', 'waitingFew.drain'],
  ['1,000,000 waiting: drain (/s)', 'waitingMany.drain'],
  ['100,000 waiting: peak worker memory (MiB)', 'waitingFew.megabytes'],
  ['1,000,000 waiting: peak worker memory (MiB)', 'waitingMany.megabytes'],
  ['100,000 scheduled: drain (/s)', 'scheduledFew.drain'],
  ['1,000,000 scheduled: drain (/s)', 'scheduledMany.drain'],
  ['100,000 scheduled: peak worker memory (MiB)', 'scheduledFew.megabytes'],
  ['1,000,000 scheduled: peak worker memory (MiB)', 'scheduledMany.megabytes'],
  ['1,000,000 jobs: drain (/s)', 'jobsMany.drain'],
  ['1,000,000 jobs of 10 keys: drain (/s)', 'tenKeysMany.drain'],
  ['1,000,000 jobs of as many keys: drain (/s)', 'millionKeys.drain'],
  ['1,000,000 jobs of 10 keys: Redis CPU a job, add to end (µs)', 'tenKeysMany.redisCpu'],
  ['1,000,000 jobs of as many keys: Redis CPU a job, add to end (µs)', 'millionKeys.redisCpu'],
  ['100,000 jobs: peak worker memory (MiB)', 'jobs.megabytes'],
  ['1,000,000 jobs: peak worker memory (MiB)', 'jobsMany.megabytes'],
  ['200 idle handlers: connections', 'idle.connections'],
  ['200 idle handlers: commands, those in scripts too (/s)', 'idle.commands'],
  ['200 idle handlers: Redis CPU (% of a core)', 'idle.redisCpu'],
  ['200 idle handlers: worker CPU (% of a core)', 'idle.workerCpu'],
];

export const format = (value) => value.toLocaleString('en-US', { maximumSignificantDigits: 3 });

function cell(samples) {
  if (!samples) return '';
  const { median, spread } = summarize(samples);
  return `${format(median)} ±${Math.round(spread * 100)}%`;
}

function verdict(results, own, { ratio, rival, figure = own, sign }) {
  const [ours, theirs] = [results[own].library, results[figure]?.[rival]];
  if (!ours || !theirs) return [];
  const actual = summarize(ours).median / summarize(theirs).median;
  const isMet = sign === '≥' ? actual >= ratio : actual <= ratio;
  return `${format(actual)} × ${NAMES[rival]} (${sign} ${ratio}${isMet ? '' : ': **missed**'})`;
}

function table(results, allRows) {
  const rows = allRows.filter(([, figure]) => results[figure]);
  const contenders = Object.keys(NAMES).filter((name) =>
    rows.some(([, figure]) => results[figure][name]),
  );
  const hasTargets = rows.some((row) => row.length > 2);
  const head = [
    'Measure',
    ...contenders.map((name) => NAMES[name]),
    ...(hasTargets ? ['Ratio (target)'] : []),
  ];
  const body = rows.map(([title, figure, ...targets]) => [
    title,
    ...contenders.map((name) => cell(results[figure][name])),
    ...(hasTargets
      ? [targets.flatMap((target) => verdict(results, figure, target)).join('; ')]
      : []),
  ]);
  const lines = rows.length === 0 ? [] : [head, head.map(() => '---'), ...body];
  return lines.map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}

/** Medians, spread and ratios, as Markdown. */
export function tables(results) {
  return `${table(results, HEADLINES)}\n\n${table(results, OTHERS)}`;
}
