import {
  defineStream,
  OnChannel,
  OnDelayedMessage,
  OnJob,
  OnListItem,
  OnPattern,
  OnStreamMessage,
  type Target,
} from 'nestjs-redis-mq';
import type { TestApp } from './app.js';

/** One way to queue, and what it declares. The contract suite holds it to exactly that. */
export interface SourceUnderTest {
  title: string;
  on(options?: object): MethodDecorator;
  send(app: TestApp, payload: unknown, options?: object): Promise<unknown>;
  /** What `RedisMqWorkers.start` takes in place of `on`. Default: `target`, with no options. */
  startsAs?: [target: object, options?: object];
  /** Set where messages are kept until they succeed. */
  target?: Target;
  /** Whether messages start in the order of sending at concurrency 1. */
  keepsOrder: boolean;
  batches: boolean;
  deduplicates: boolean;
}

const partitioned = defineStream('jobs', { partitions: 3 });
const stream = { keepsOrder: true, batches: true, deduplicates: true };
const pubsub = { keepsOrder: true, batches: false, deduplicates: false };
const add = (app, payload, options) => app.streams.add('jobs', payload, options);
const publish = (app, payload, options) => app.channels.publish('jobs', payload, options);
let lastKey = 0;

export const sources: SourceUnderTest[] = [
  {
    ...stream,
    title: 'a stream group',
    on: (options) => OnStreamMessage('jobs', { group: 'workers', ...options }),
    send: add,
    target: { stream: 'jobs', group: 'workers' },
  },
  {
    ...stream,
    title: 'an ordered stream group with a key for each message',
    on: (options) => OnStreamMessage('jobs', { group: 'workers', ordered: true, ...options }),
    startsAs: [{ stream: 'jobs', group: 'workers' }, { ordered: true }],
    send: (app, payload, options) => add(app, payload, { key: ++lastKey, ...options }),
    target: { stream: 'jobs', group: 'workers' },
  },
  {
    ...stream,
    title: 'a partitioned stream group',
    on: (options) => OnStreamMessage(partitioned, { group: 'workers', ...options }) as any,
    send: (app, payload, options) => app.streams.add(partitioned, payload, options),
    target: { stream: partitioned, group: 'workers' },
    keepsOrder: false,
  },
  {
    ...stream,
    title: 'a stream broadcast',
    on: (options) => OnStreamMessage('jobs', { broadcast: true, ...options }),
    startsAs: [{ stream: 'jobs' }, { broadcast: true }],
    send: add,
  },
  {
    ...stream,
    title: 'a list',
    on: (options) => OnListItem('jobs', options),
    send: (app, payload, options) => app.lists.push('jobs', payload, options),
    target: { list: 'jobs' },
  },
  {
    ...pubsub,
    title: 'a delayed set',
    on: (options) => OnDelayedMessage('jobs', options),
    send: (app, payload, options) =>
      app.delayed.schedule('jobs', payload, { delay: 0, ...options }),
    target: { delayed: 'jobs' },
  },
  {
    ...pubsub,
    title: 'a job',
    on: (options) => OnJob('jobs', options),
    send: (app, payload, options) => app.jobs.add('jobs', payload, options),
    target: { job: 'jobs' },
  },
  {
    ...pubsub,
    title: 'a channel',
    on: (options) => OnChannel('jobs', options),
    startsAs: [{ channel: 'jobs' }],
    send: publish,
  },
  {
    ...pubsub,
    title: 'a pattern',
    on: (options) => OnPattern('job?', options),
    startsAs: [{ pattern: 'job?' }],
    send: publish,
  },
];
