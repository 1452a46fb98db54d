import { Counter, Gauge, Histogram, type Metric } from 'prom-client';
import type { HandlerStatus } from '../../engine/consumer/consumer.js';
import type { HandlerIdentity, RedisMqEvent } from '../../message/events.js';

const LABELS = ['handler', 'source', 'group'] as const;
const OUTCOMES = ['handled', 'retried', 'postponed', 'dead-lettered'] as const;
const DROP_REASONS = [
  'failed',
  'overflow',
  'shutdown',
  'trimmed',
  'expired',
  'superseded',
] as const;
const SECONDS = [0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 10, 30, 120];

/** Subscriptions made at run time, often one for each user, whose sources would be unbounded. */
const OBSERVER = /^(ChannelSubscriber\.(channel|pattern)|StreamReader\.observe)$/;

type Labels = Record<(typeof LABELS)[number], string>;

/** What the handlers of this process do. None of it asks Redis. */
export class HandlerMetrics {
  readonly all: Metric[] = [];
  private readonly messages: Counter;
  private readonly dropped: Counter;
  private readonly recovered: Counter;
  private readonly leasesLost: Counter;
  private readonly duration: Histogram;

  constructor(private readonly statuses: () => HandlerStatus[]) {
    this.messages = this.counter(
      'messages',
      'Runs on a message, by how they ended.',
      'outcome',
      OUTCOMES,
    );
    this.dropped = this.counter(
      'dropped',
      'Messages that will never be handled.',
      'reason',
      DROP_REASONS,
    );
    this.recovered = this.counter('recovered', 'Messages taken over from dead workers.');
    this.leasesLost = this.counter('leases_lost', 'Messages that other workers took over.');
    this.duration = new Histogram({
      name: 'redis_mq_handler_duration_seconds',
      help: 'Time in the handler, for each message.',
      labelNames: LABELS,
      buckets: SECONDS,
      registers: [],
    });
    this.all.push(this.duration);
    this.gauge('running', 'Messages or batches running now.', ({ running }) => running);
    this.gauge('faulty', 'Above 0 while the handler cannot read.', ({ fault }) => (fault ? 1 : 0));
  }

  record(event: RedisMqEvent): void {
    if (!('handler' in event)) return;
    const labels = labelsOf(event);
    switch (event.type) {
      case 'dropped':
        return this.dropped.inc({ ...labels, reason: event.reason }, event.count);
      case 'recovered':
        return this.recovered.inc(labels, event.count);
      case 'lease-lost':
        return this.leasesLost.inc(labels, event.count);
      default:
        this.messages.inc({ ...labels, outcome: event.type });
        this.duration.observe(labels, event.duration / 1_000);
    }
  }

  /** Every series starts at 0, since `increase()` misses the event that creates one. */
  private counter(
    name: string,
    help: string,
    by?: string,
    values: readonly string[] = [],
  ): Counter {
    const variants = by ? values.map((value) => ({ [by]: value })) : [{}];
    const counter: Counter = new Counter({
      name: `redis_mq_${name}_total`,
      help,
      labelNames: by ? [...LABELS, by] : LABELS,
      registers: [],
      collect: () => {
        for (const labels of this.statuses().map(labelsOf))
          for (const variant of variants) counter.inc({ ...labels, ...variant }, 0);
      },
    });
    this.all.push(counter);
    return counter;
  }

  private gauge(name: string, help: string, valueOf: (status: HandlerStatus) => number): void {
    const gauge: Gauge = new Gauge({
      name: `redis_mq_handler_${name}`,
      help,
      labelNames: LABELS,
      registers: [],
      collect: () => {
        gauge.reset();
        for (const status of this.statuses()) gauge.inc(labelsOf(status), valueOf(status));
      },
    });
    this.all.push(gauge);
  }
}

function labelsOf({ handler, source, group = '' }: HandlerIdentity): Labels {
  return { handler, source: OBSERVER.test(handler) ? '' : source, group };
}
