import { Broker, type QueueAddress } from '../broker/broker.js';
import type { BrokerSettings } from '../broker/settings.js';
import { laneOf } from '../consumer/lane.js';
import type { Delivery, RateLimiter, Source } from '../consumer/source.js';
import type { Subscription } from '../consumer/subscription.js';
import type { Queue } from '../durable/queue.js';
import type { Clock } from '../message/clock.js';
import { ConfigurationError, SendError } from '../message/errors.js';
import type { EventBus, HandlerIdentity } from '../message/events.js';
import type { Content } from '../message/message.js';
import { idPrefix } from '../message/partitioned-ids.js';
import { partitionNames } from '../message/stream-terms.js';
import type { Destination, Outgoing } from '../producer/writer.js';
import { ChannelSource } from '../pubsub/channel-source.js';
import { BroadcastSource } from './broadcast-source.js';
import { MemoryRateLimiter } from './memory-rate-limiter.js';
import type { MemoryStore, Receipt } from './memory-store.js';
import { MemorySubscriber } from './memory-subscriber.js';
import type { MessageOutcome } from './messages.js';
import { QueueSource } from './queue-source.js';
import { WitnessedSource } from './witnessed-source.js';

/** How the kit follows an app's messages. */
export interface Witness {
  sent(receipt: Receipt): void;
  /** Comes just before the event of that type. */
  ended(handler: HandlerIdentity, delivery: Delivery, type: MessageOutcome['type']): void;
}

/** One app's way into the store. */
export class MemoryBroker extends Broker {
  readonly clock: Clock;
  private readonly subscriber: MemorySubscriber;

  constructor(
    private readonly store: MemoryStore,
    private readonly witness: Witness,
    private readonly settings: BrokerSettings,
    private readonly events: EventBus,
  ) {
    super();
    this.clock = store.clock;
    this.subscriber = new MemorySubscriber(store.clock);
    store.subscribers.add(this.subscriber);
  }

  check(): Promise<void> {
    return Promise.resolve();
  }

  async write(destination: Destination, message: Outgoing): Promise<string | null> {
    if (!this.store.subscribers.has(this.subscriber)) {
      throw new SendError('The application has shut down.', false);
    }
    const receipt = this.store.write(destination, message);
    if (receipt) this.witness.sent(receipt);
    return receipt?.reply ?? null;
  }

  cancel(set: string, id: string): Promise<boolean> {
    return Promise.resolve(this.store.delayedSet(set).cancel(id));
  }

  sources(subscription: Subscription): Source[] {
    const onEnded = this.witness.ended.bind(this.witness, subscription.identity);
    const [{ partitions }] = subscription.contracts;
    return this.sourcesOf(subscription).map(
      (source, index) => new WitnessedSource(source, idPrefix(index, partitions), onEnded),
    );
  }

  rateLimiter(
    { identity, contracts }: Subscription,
    limit: { max: number; per: number },
  ): RateLimiter {
    const address = { ...identity, name: contracts[0].name } as QueueAddress;
    return new MemoryRateLimiter(this.store.grantsOf(address), limit, this.clock);
  }

  async queues(address: QueueAddress): Promise<Queue[]> {
    if (address.partitions) this.store.claimPartitions(address.name, address.partitions);
    return this.store.queues(address);
  }

  queuesOfHandler(handler: string): Promise<Queue[]> {
    return Promise.resolve(this.store.queuesOfHandler(handler));
  }

  close(): Promise<void> {
    this.store.subscribers.delete(this.subscriber);
    return Promise.resolve();
  }

  private sourcesOf(subscription: Subscription): Source[] {
    const { store } = this;
    const { mode, contracts, identity, settings } = subscription;
    const { shardedPubSub, maxMessageSize, retention } = this.settings;
    if (mode === 'pattern' && shardedPubSub) {
      throw new ConfigurationError(`${identity.handler}: no pattern hears sharded channels.`);
    }
    if (identity.kind === 'channel') {
      return [new ChannelSource(subscription, this.subscriber, this.events)];
    }
    const report = (error: Error): void =>
      this.events.emit({ type: 'fault', subject: identity.handler, error });
    const lane = (content: Content): string =>
      laneOf(content, subscription, maxMessageSize, report);
    if (identity.kind !== 'stream') {
      return contracts
        .flatMap((contract) => store.queues(contract as QueueAddress))
        .map((queue) => new QueueSource(queue, subscription, lane));
    }
    const [{ name, partitions }] = contracts;
    store.claimPartitions(name, partitions);
    return partitionNames(name, partitions).map((partition) => {
      const stream = store.stream(partition);
      const source =
        mode === 'broadcast'
          ? new BroadcastSource(stream, stream.startOf(settings.from ?? 'latest', retention))
          : new QueueSource(
              stream.createGroup(settings.group!, settings.from ?? 'beginning', retention),
              subscription,
              lane,
            );
      stream.retain(settings.retention);
      return source;
    });
  }
}
