import { Broker, type HandlerQueues } from '../../broker/broker.js';
import type { BrokerSettings } from '../../broker/settings.js';
import type { RateLimiter, Source } from '../../engine/consumer/source.js';
import type { Subscription } from '../../engine/consumer/subscription.js';
import type { Queue, QueueAddress } from '../../engine/ledger/queue.js';
import { CallOrder } from '../../engine/producer/call-order.js';
import type { Destination, Outgoing } from '../../engine/producer/writer.js';
import { SendError } from '../../message/errors.js';
import type { EventBus } from '../../message/events.js';
import { ChannelSource } from '../../queues/pubsub/channel-source.js';
import { laneFinder } from '../../queues/stream/ordering-key.js';
import { idPrefix, partitionsOf } from '../../queues/stream/partitioning.js';
import type { GroupHandlerOptions } from '../../queues/stream/stream-options.js';
import type { Clock, ServerClock } from '../../support/clock.js';
import { MemoryJobStore } from './memory-job-store.js';
import { MemoryJobs } from './memory-jobs.js';
import { removeQueue } from './memory-removal.js';
import { MemoryScheduleStore } from './memory-schedule-store.js';
import { broadcastSource, jobSource, queueSource } from './memory-sources.js';
import type { MemoryStore, StoredSend } from './memory-store.js';
import { MemorySubscriber } from './memory-subscriber.js';

/** The broker of one app, on the store that a kit's apps share. */
export class MemoryBroker extends Broker {
  readonly clock: Clock;
  readonly serverClock: ServerClock;
  readonly order: CallOrder;
  readonly jobs: MemoryJobStore;
  readonly schedules: MemoryScheduleStore;
  private readonly subscriber: MemorySubscriber;

  constructor(
    private readonly store: MemoryStore,
    private readonly onSent: (send: StoredSend) => void,
    private readonly settings: BrokerSettings,
    private readonly events: EventBus,
  ) {
    super();
    this.clock = this.serverClock = store.clock;
    this.order = new CallOrder(settings.sendTimeout);
    this.jobs = new MemoryJobStore(store);
    this.schedules = new MemoryScheduleStore(store);
    this.subscriber = new MemorySubscriber(store.clock, settings.shardedPubSub);
    store.subscribers.add(this.subscriber);
  }

  async check(): Promise<void> {}

  async write(destination: Destination, message: Outgoing): Promise<string | null> {
    if (!this.store.subscribers.has(this.subscriber))
      throw new SendError('The application has shut down.', false);
    const send = this.store.write(destination, message);
    if (send) this.onSent(send);
    return send?.reply ?? null;
  }

  async cancel(set: string, id: string): Promise<boolean> {
    return this.store.delayedSet(set).cancel(id);
  }

  sources(subscription: Subscription<GroupHandlerOptions>): Source[] {
    const { store, events } = this;
    const { contracts, identity, settings } = subscription;
    if (identity.kind === 'channel')
      return [new ChannelSource(subscription as Subscription, this.subscriber, events)];
    if (subscription.mode.readsDeadLetters) {
      const address = { ...contracts[0], group: identity.group } as QueueAddress;
      if (address.kind === 'stream') store.claimPartitions(address.name, address.partitions);
      return store
        .queues(address)
        .map((queue, at, all) =>
          queueSource(queue.letterQueue(), subscription, events, idPrefix(at, all.length)),
        );
    }
    if (identity.kind === 'job')
      return [jobSource(store.jobs(contracts[0].name), subscription, events)];
    if (identity.kind !== 'stream') {
      return contracts
        .flatMap((each) => store.queues(each as QueueAddress))
        .map((queue) => queueSource(queue, subscription, events));
    }
    const [{ name, partitions }] = contracts;
    const { maxMessageSize, retention } = this.settings;
    const { group, from = group ? 'beginning' : 'latest' } = settings;
    store.claimPartitions(name, partitions);
    return partitionsOf(name, partitions).map(({ name, idPrefix }, at) => {
      const stream = store.stream(name);
      const source = group
        ? queueSource(
            stream.createGroup(group, from, retention),
            subscription,
            events,
            idPrefix,
            laneFinder(subscription, maxMessageSize, events, at),
          )
        : broadcastSource(stream, stream.startOf(from, retention), identity.handler, idPrefix);
      stream.retain(settings.retention);
      return source;
    });
  }

  rateLimiter(subscription: Subscription): RateLimiter | undefined {
    if (subscription.identity.kind === 'job') return undefined;
    const { identity, contracts } = subscription;
    const window = this.store.windowOf({ ...identity, name: contracts[0].name } as QueueAddress);
    return {
      async acquire(count) {
        const [room, retryIn] = window.room(subscription.settings.rateLimit!);
        window.grant(Math.min(count, room));
        return [Math.min(count, room), retryIn];
      },
    };
  }

  async queues(address: QueueAddress): Promise<Queue[]> {
    if (address.partitions) this.store.claimPartitions(address.name, address.partitions);
    return this.store.queues(address);
  }

  remove(address: QueueAddress, force: boolean): Promise<boolean> {
    return removeQueue(this.store, address, force);
  }

  async queuesOfHandler(handler: string): Promise<HandlerQueues> {
    const queues = this.store.queuesOfHandler(handler);
    const jobs = queues.filter((queue) => queue instanceof MemoryJobs).map(({ name }) => name);
    return { queues, jobs };
  }

  async close(): Promise<void> {
    this.store.subscribers.delete(this.subscriber);
  }
}
