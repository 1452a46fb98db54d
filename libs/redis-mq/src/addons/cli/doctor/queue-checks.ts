import type { QueueReport } from '../../../admin/overview.js';
import type { Ledger } from '../../../engine/ledger/ledger.js';
import { isReplyError } from '../../../redis/errors.js';
import { isGroupless } from '../../dashboard/queue-state.js';
import { formatDuration, formatNumber, plural } from '../../dashboard/format.js';
import { OVERDUE_AFTER } from '../../dashboard/schedule-text.js';
import type { Client } from '../client.js';
import { labelOf, prefixHint } from '../locate.js';
import { type Finding, type CheckResult, result } from './finding.js';

type Pending = [id: Buffer, consumer: Buffer, idle: number, deliveries: number];

/** @param stuckAfter Milliseconds that a message may wait before its queue counts as held up. */
export async function checkQueues(
  client: Client,
  queues: QueueReport[],
  stuckAfter: number,
): Promise<Finding[]> {
  const findings: Finding[] = [];
  const add = (check: string, subject: string, found: CheckResult | undefined): void => {
    if (found) findings.push({ check, subject, ...found });
  };
  const streams = new Set<string>();
  for (const queue of queues) {
    add('progress', labelOf(queue), await progress(client, queue, stuckAfter));
    add('dead', labelOf(queue), deadLetters(queue));
    add('schedule', labelOf(queue), overdue(queue));
    if (!streams.has(queue.name)) add('growth', queue.name, growth(queue));
    streams.add(queue.name);
  }
  if (queues.length === 0)
    add('queues', client.address, result('unknown', 'None found.', prefixHint(client)));
  else if (findings.length === 0) {
    add(
      'queues',
      client.address,
      result('ok', `${formatNumber(queues.length)} checked. None is stuck or only grows.`),
    );
  }
  return findings;
}

async function progress(
  client: Client,
  queue: QueueReport,
  stuckAfter: number,
): Promise<CheckResult | undefined> {
  const { kind, backlog, oldestAge, active, retrying, workers, throughput } = queue;
  if (queue.fault) return result('problem', queue.fault);
  if (isGroupless(queue)) return undefined;
  const age = oldestAge === null ? '' : `, the oldest for ${formatDuration(oldestAge)}`;
  const waiting = `${formatNumber(backlog)} waiting${age}`;
  const isLate = oldestAge !== null && oldestAge > stuckAfter;

  if (queue.paused)
    return result('warning', `Paused, with ${waiting}.`, 'redis-mq resume ends the pause.');
  if (workers.length > 0) {
    if (throughput > 0) {
      const message = `Behind: ${waiting}, at ${formatNumber(throughput)} a second.`;
      return isLate ? result('warning', message, 'Add workers or concurrency.') : undefined;
    }
    // A list's items carry no time, so a hung handler cannot be told from a slow one.
    if (!isLate && retrying === 0 && !(kind === 'list' && backlog > 0)) return undefined;
    const failing = retrying > 0 ? `; ${formatNumber(retrying)} retrying` : '';
    return result(
      isLate ? 'problem' : 'warning',
      `Its workers are alive, but nothing has succeeded for some seconds: ${waiting}${failing}.`,
      'Handlers hang or fail. See peek --state retrying, and give them a timeout.',
    );
  }

  if (backlog + active + retrying === 0) return undefined;
  const parts = await client.redis.queues(queue);
  const [handler] = (await Promise.all(parts.map((part) => part.handlers()))).flat();
  const retentionNote =
    kind === 'stream' ? ' Until then, the stream keeps all that it has not read.' : '';
  if (handler !== undefined) {
    return result(
      'problem',
      `No live worker: ${waiting}; ${formatNumber(active + retrying)} unfinished.`,
      `Start the app that runs ${handler}.${retentionNote}`,
    );
  }

  // Another program sends no heartbeat, so only time can tell whether it is reading.
  const advice = `Start whatever should read it.${retentionNote}`;
  if (isLate) return result('problem', `Nothing keeps up with it: ${waiting}.`, advice);
  if (kind === 'list' || (kind === 'job' && backlog > 0))
    return result('warning', `No handler has ever read it: ${waiting}.`, advice);
  if (kind !== 'stream') return undefined;
  const [stale] = (
    await Promise.all(parts.map(({ ledger }) => pendingFor(ledger, stuckAfter)))
  ).flat();
  if (!stale) return undefined;
  const [id, consumer, idle] = stale;
  return result(
    'problem',
    `The consumer ${String(consumer)} has left ${String(id)} unacknowledged for ${formatDuration(idle)}.`,
    'If it is gone, another consumer has to claim its entries.',
  );
}

function pendingFor(
  { queue: { connection, key }, group }: Ledger,
  idle: number,
): Promise<Pending[]> {
  return connection
    .call<Pending[]>('xpending', [key, group, 'IDLE', idle, '-', '+', 1])
    .catch((error: unknown) => {
      // A group may be missing from some partitions.
      if (isReplyError(error, 'NOGROUP')) return [];
      throw error;
    });
}

function deadLetters({ dead }: QueueReport): CheckResult | undefined {
  if (dead === 0) return undefined;
  return result('warning', `${plural(dead, 'dead letter')}.`, 'redis-mq dead list shows why.');
}

function overdue({ schedules, workers }: QueueReport): CheckResult | undefined {
  if (!schedules || schedules.overdueBy <= OVERDUE_AFTER) return undefined;
  return result(
    'problem',
    `A schedule is overdue by ${formatDuration(schedules.overdueBy)}.`,
    workers.length > 0
      ? 'No worker declares it any more, or Redis is full. redis-mq schedule list shows which.'
      : 'Start the app that runs it. If it is retired, redis-mq schedule remove deletes it.',
  );
}

function growth({ stream }: QueueReport): CheckResult | undefined {
  if (!stream || stream.isTrimmed || stream.length === 0) return undefined;
  return result(
    'warning',
    `Nothing trims this stream, so it only grows. Its length is ${formatNumber(stream.length)}.`,
    'Set "retention" on its contract, a handler or the module.',
  );
}
