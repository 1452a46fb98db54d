import type { Ledger } from './ledger.js';
import * as lua from './lua.generated.js';
import type { QueueStats } from './queue.js';

/** A worker that Redis knows of. */
export interface WorkerInfo {
  /** Host, process id and a random part. */
  name: string;
  handler: string;
  /** Milliseconds since its last heartbeat. */
  silentFor: number;
}

const COUNTERS = ['handled', 'deadLettered', 'expired', 'recovered', 'discarded'] as const;

/** Counts since the queue's first handler started. */
export type QueueTotals = Record<(typeof COUNTERS)[number], number>;

export function totalsOf(read: (counter: keyof QueueTotals) => number): QueueTotals {
  return Object.fromEntries(COUNTERS.map((counter) => [counter, read(counter)])) as QueueTotals;
}

/** How the runs of a ledger have ended of late. A run's weight starts at 1 and halves every 15 seconds. */
export interface RecentRuns {
  /** The sums of their weights. */
  failed: number;
  succeeded: number;
  /** The count of failures since the last success, and the weight of the last of them. */
  streak: { length: number; weight: number };
}

/** All that a ledger tells of its queue. */
export interface LedgerReport extends QueueStats {
  /** How many of those counted as waiting are not yet due. */
  notYetDue: number;
  delayedSends: number;
  oldestAge: number | null;
  paused: boolean;
  workers: WorkerInfo[];
  totals: QueueTotals;
  throughput: number;
  failureRate: number;
  recent: RecentRuns;
  /** Of the delayed sends, those that are due, and for how long the first has been. */
  dueSends: { count: number; age: number };
  hasOtherReaders: boolean;
  lastHandler: string | undefined;
}

type Counts = [
  waiting: number,
  active: number,
  retrying: number,
  dead: number,
  notYetDue: number,
  delayedSends: number,
];
type ReportReply = [
  now: number,
  ...Counts,
  since: number,
  state: Buffer[],
  workers: Buffer[],
  more: [
    failed: Buffer,
    succeeded: Buffer,
    failedInARow: number,
    weight: Buffer,
    dueSends: number,
    dueFor: number,
    otherReaders: number,
  ],
  facts?: Buffer,
];

/** Even at rest a worker renews its lease every four seconds; one this silent is not working, whatever its lease. */
const LIVE_WITHIN = 5_000;
const RATE_WINDOW = 10_000;

export async function report(ledger: Ledger): Promise<LedgerReport> {
  const reply = await ledger.run<ReportReply>(lua.report).catch(async (error: unknown) => {
    throw await ledger.queue.explain(error);
  });
  const [
    now,
    counted,
    active,
    retrying,
    dead,
    notYetDue,
    delayedSends,
    since,
    fields,
    heartbeats,
    [failed, succeeded, failedInARow, weight, dueSends, dueFor, otherReaders],
    facts,
  ] = reply;
  const waiting =
    counted + (facts ? await ledger.queue.kind.countUnread!(ledger, facts.toString()) : 0);
  const state = toMap(fields);
  const workers = [...toMap(heartbeats)]
    .map(([name, json]) => {
      const { handler, seen } = JSON.parse(json) as { handler: string; seen: number };
      return { name, handler, silentFor: Math.max(now - seen, 0) };
    })
    .filter((worker) => worker.silentFor < LIVE_WITHIN);
  const totals = totalsOf((counter) => Number(state.get(counter) ?? 0));
  const throughput = workers.length > 0 ? rateOf(totals.handled, state.get('samples'), now) : 0;
  const counts = { waiting, active, retrying, dead, notYetDue, delayedSends };
  return {
    ...counts,
    oldestAge: since < 0 ? null : now - since,
    paused: state.has('paused'),
    workers,
    totals,
    throughput,
    failureRate: rateOf(Number(state.get('failed') ?? 0), state.get('failedSamples'), now),
    recent: {
      failed: Number(failed),
      succeeded: Number(succeeded),
      streak: { length: failedInARow, weight: Number(weight) },
    },
    dueSends: { count: dueSends, age: dueFor },
    hasOtherReaders: otherReaders > 0,
    lastHandler: state.get('handler'),
  };
}

/** From two samples of a counter, as lua/heartbeat.lua takes them. Workers at rest take none. */
function rateOf(count: number, samples: string | undefined, now: number): number {
  const [olderAt = now, older = count, newerAt = now, newer = count] =
    samples?.split(' ').map(Number) ?? [];
  if (now - newerAt > RATE_WINDOW) return 0;
  const [since, before] = now - olderAt > RATE_WINDOW + 1_000 ? [newerAt, newer] : [olderAt, older];
  return ((count - before) * 1_000) / Math.max(now - since, 1_000);
}

function toMap(flat: Buffer[]): Map<string, string> {
  const map = new Map<string, string>();
  for (let i = 0; i < flat.length; i += 2) map.set(String(flat[i]), String(flat[i + 1]));
  return map;
}
