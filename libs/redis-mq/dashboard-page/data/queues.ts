import type { QueueName, QueueReport } from '../../src/addons/dashboard/protocol.js';
import type { QueueState } from '../../src/admin/verdict.js';

export type Tone = 'good' | 'warning' | 'bad' | 'neutral';

interface Status {
  label: string;
  tone: Tone;
}

/** The figures that one queue and a sum of queues both have. */
export type Figures = Pick<
  QueueReport,
  'throughput' | 'backlog' | 'oldestAge' | 'active' | 'retrying' | 'scheduled' | 'dead'
> & { workerCount: number };

export const KIND_NAMES = { stream: 'Stream', list: 'List', delayed: 'Delayed set', job: 'Job' };

const STATUSES: Record<QueueState, Status> = {
  'wrong type': { label: 'Wrong type', tone: 'bad' },
  'no group': { label: 'No group', tone: 'neutral' },
  paused: { label: 'Paused', tone: 'warning' },
  'no workers': { label: 'No workers', tone: 'neutral' },
  failing: { label: 'Failing', tone: 'bad' },
  stalled: { label: 'Stalled', tone: 'bad' },
  retrying: { label: 'Retrying', tone: 'warning' },
  behind: { label: 'Behind', tone: 'warning' },
  working: { label: 'Running', tone: 'good' },
  idle: { label: 'Idle', tone: 'neutral' },
};

export function keyOf({ kind, name, group }: QueueName): string {
  return JSON.stringify([kind, name, group]);
}

export function labelOf({ name, group }: QueueName): string {
  return group === undefined ? name : `${name} / ${group}`;
}

export function statusOf(queue: QueueReport): Status {
  const state = queue.verdict.state;
  const hasUnservedWork =
    state === 'no workers' && queue.backlog + queue.active + queue.retrying > 0;
  return hasUnservedWork ? { ...STATUSES[state], tone: 'bad' } : STATUSES[state];
}

export function needsAttention(queue: QueueReport): boolean {
  return queue.dead > 0 || ['warning', 'bad'].includes(statusOf(queue).tone);
}

export function figuresOf(queues: QueueReport[]): Figures {
  const sum = (figure: keyof Figures & keyof QueueReport, of = queues): number =>
    of.reduce((total, queue) => total + (queue[figure] ?? 0), 0);
  const ages = queues.flatMap((queue) => queue.oldestAge ?? []);
  // Every group of a stream reports the same delayed sends.
  const oneOfEachKey = new Map(queues.map((queue) => [`${queue.kind} ${queue.name}`, queue]));
  return {
    throughput: sum('throughput'),
    backlog: sum('backlog'),
    oldestAge: ages.length > 0 ? Math.max(...ages) : null,
    active: sum('active'),
    retrying: sum('retrying'),
    scheduled: sum('scheduled', [...oneOfEachKey.values()]),
    dead: sum('dead'),
    workerCount: new Set(queues.flatMap(({ workers }) => workers.map(({ name }) => name))).size,
  };
}
