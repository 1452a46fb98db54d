import type { RedisBroker } from '../broker/redis-broker.js';
import type { Listing } from '../engine/catalog.js';
import { type LedgerReport, report, totalsOf } from '../engine/ledger/inspector.js';
import { anyExists, groupsOf, type QueueAddress } from '../engine/ledger/queue.js';
import { ConfigurationError } from '../message/errors.js';
import { KINDS } from '../message/kinds.js';
import { failureShareOf } from './failure-share.js';
import type { QueueFacts } from './queue-facts.js';
import { type Verdict, verdictOf } from './verdict.js';

/** How one queue is doing. */
export interface QueueReport extends QueueFacts {
  verdict: Verdict;
}

/** Inspecting this many queues at once is quick for hundreds, and sends Redis no burst. */
const AT_ONCE = 100;

export async function inspect(redis: RedisBroker, address: QueueAddress): Promise<QueueReport> {
  const { kind, name } = address;
  const queues = await redis.queues(address);
  const parts = await Promise.all(queues.map((queue) => report(queue.ledger)));
  return withVerdict({
    ...factsOf(address, parts),
    stream: KINDS[kind].hasGroups ? await describeStream(redis, name) : undefined,
    schedules: KINDS[kind].hasSchedules ? await redis.schedules.summarize(name) : undefined,
  });
}

/** Adds up the reports of a queue's partitions. */
function factsOf({ kind, name, group }: QueueAddress, parts: LedgerReport[]): QueueFacts {
  const sum = (of: (part: LedgerReport) => number): number =>
    parts.reduce((total, part) => total + of(part), 0);
  const backlog = Math.max(
    sum((part) => part.waiting - part.notYetDue),
    0,
  );
  const ages = parts.flatMap((part) => part.oldestAge ?? []);
  return {
    kind,
    name,
    group,
    backlog,
    oldestAge: backlog > 0 && ages.length > 0 ? Math.max(...ages) : null,
    active: sum((part) => part.active),
    retrying: sum((part) => part.retrying),
    scheduled: sum((part) => part.notYetDue + part.delayedSends),
    dueSends: {
      count: sum(({ dueSends }) => dueSends.count),
      age: Math.max(0, ...parts.map(({ dueSends }) => dueSends.age)),
    },
    dead: sum((part) => part.dead),
    paused: parts.some((part) => part.paused),
    workers: [
      ...new Map(
        parts.flatMap((part) => part.workers).map((worker) => [worker.name, worker]),
      ).values(),
    ],
    throughput: sum((part) => part.throughput),
    failureRate: sum((part) => part.failureRate),
    failureShare: failureShareOf(parts.map((part) => part.recent)),
    lastHandler: parts.find((part) => part.lastHandler)?.lastHandler,
    hasOtherReaders: parts.some((part) => part.hasOtherReaders),
    totals: totalsOf((counter) => sum((part) => part.totals[counter])),
  };
}

function withVerdict(facts: QueueFacts): QueueReport {
  return { ...facts, verdict: verdictOf(facts) };
}

/** Every queue in the catalog that still exists, with every group of its streams, by name. */
export async function inspectAll(redis: RedisBroker, which: Listing): Promise<QueueReport[]> {
  const named = new Map<string, QueueAddress[]>();
  for (const address of await redis.catalog.list(which)) {
    named.set(address.name, [...(named.get(address.name) ?? []), address]);
  }
  const names = [...named.keys()].sort();
  const reports: QueueReport[] = [];
  for (let at = 0; at < names.length; at += AT_ONCE) {
    const step = names.slice(at, at + AT_ONCE).map((name) => inspectName(redis, named.get(name)!));
    reports.push(...(await Promise.all(step)).flat());
  }
  return reports;
}

/** A name now used as another kind of queue is reported with a `fault` only if the old kind has dead letters. */
async function inspectName(redis: RedisBroker, uses: QueueAddress[]): Promise<QueueReport[]> {
  const kinds = [...new Set(uses.map(({ kind }) => kind))].sort();
  const found = kinds.map((kind) =>
    inspectIfThere(redis, { kind, name: uses[0]!.name }).catch((error: unknown) => {
      if (!(error instanceof ConfigurationError)) throw error;
      const all = uses.filter((use) => use.kind === kind);
      const groups = all.filter((use) => use.group !== undefined);
      return Promise.all(
        (groups.length > 0 ? groups : all).map((use) => reportFault(redis, use, error)),
      );
    }),
  );
  const reports = (await Promise.all(found)).flat();
  const isUnused = (use: QueueAddress): boolean =>
    !reports.some(
      ({ kind, workers, backlog, stream }) =>
        kind === use.kind && workers.length + backlog + (stream?.length ?? 0) > 0,
    );
  await Promise.all(uses.filter(isUnused).map((use) => redis.catalog.sweep(use)));
  const isInUse = reports.some(({ fault }) => fault === undefined);
  return reports.filter(({ fault, dead }) => !(isInUse && fault && dead === 0));
}

async function reportFault(
  redis: RedisBroker,
  address: QueueAddress,
  error: Error,
): Promise<QueueReport> {
  const parts = await Promise.all((await redis.queues(address)).map((queue) => queue.countDead()));
  const dead = parts.reduce((sum, { count }) => sum + count, 0);
  return withVerdict({ ...factsOf(address, []), fault: error.message, dead });
}

async function inspectIfThere(redis: RedisBroker, address: QueueAddress): Promise<QueueReport[]> {
  const queues = await redis.queues(address);
  if (!(await anyExists(queues))) return [];
  const groups = await groupsOf(queues);
  return Promise.all(
    (groups.length > 0 ? groups : [undefined]).map((group) =>
      inspect(redis, { ...address, group }),
    ),
  );
}

async function describeStream(redis: RedisBroker, name: string): Promise<QueueReport['stream']> {
  const parts = await Promise.all(
    (await redis.drivers.stream.streams(name)).map((part) => part.describe()),
  );
  return {
    length: parts.reduce((total, part) => total + part.length, 0),
    partitions: parts.length,
    isTrimmed: parts.some((part) => part.isTrimmed),
  };
}
