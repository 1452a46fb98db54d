import { laneOf } from '../consumer/lane.js';
import type { RateLimiter, Source } from '../consumer/source.js';
import type { Subscription } from '../consumer/subscription.js';
import { DelayedReader } from '../delayed/delayed-reader.js';
import { delayedStructure } from '../delayed/delayed-structure.js';
import { DurableSource } from '../durable/durable-source.js';
import { handlersOf } from '../durable/inspector.js';
import { Ledger } from '../durable/ledger.js';
import { workerName } from '../durable/membership.js';
import type { Reader } from '../durable/reader.js';
import { RedisQueue } from '../durable/redis-queue.js';
import { RedisRateLimiter } from '../durable/redis-rate-limiter.js';
import { ListReader } from '../list/list-reader.js';
import { listStructure } from '../list/list-structure.js';
import { type Clock, systemClock } from '../message/clock.js';
import type { Contract } from '../message/contract.js';
import { ConfigurationError } from '../message/errors.js';
import type { EventBus } from '../message/events.js';
import type { Content } from '../message/message.js';
import { idPrefix } from '../message/partitioned-ids.js';
import { partitionNames } from '../message/stream-terms.js';
import { Mover } from '../producer/mover.js';
import type { Destination, Outgoing } from '../producer/writer.js';
import { ChannelSource } from '../pubsub/channel-source.js';
import { Subscriber } from '../pubsub/subscriber.js';
import { Connections } from '../redis/connections.js';
import { Presence } from '../redis/presence.js';
import { checkServer } from '../redis/server-check.js';
import { readPartitionMark } from '../redis/wrong-type.js';
import { BroadcastSource } from '../stream/broadcast-source.js';
import { GroupReader } from '../stream/group-reader.js';
import { Partitions } from '../stream/partitions.js';
import { StreamAdmin } from '../stream/stream-admin.js';
import { StreamStore } from '../stream/stream-store.js';
import { streamStructure } from '../stream/stream-structure.js';
import { Broker, type QueueAddress } from './broker.js';
import { Catalog } from './catalog.js';
import { type RedisParts, RedisWriter } from './redis-writer.js';
import type { BrokerSettings } from './settings.js';

const STRUCTURES = { stream: streamStructure, list: listStructure, delayed: delayedStructure };

/** Wires each kind of queue to its Redis structure. It connects on first use. */
export class RedisBroker extends Broker implements RedisParts {
  readonly clock: Clock = systemClock;
  readonly connections: Connections;
  readonly catalog: Catalog;
  readonly mover: Mover;
  readonly partitions: Partitions;
  readonly streamStore: StreamStore;
  private readonly presence: Presence;
  private readonly subscriber: Subscriber;
  private readonly writer: RedisWriter;

  constructor(
    readonly settings: BrokerSettings,
    private readonly events: EventBus,
  ) {
    super();
    this.connections = new Connections(settings.connection, settings.prefix, events);
    this.catalog = new Catalog(this.connections);
    this.mover = new Mover(this.connections);
    this.partitions = new Partitions(this.connections);
    this.streamStore = new StreamStore(settings.retention);
    this.presence = new Presence(this.connections);
    this.subscriber = new Subscriber(this.connections, settings.shardedPubSub, events);
    this.writer = new RedisWriter(this);
  }

  check(): Promise<void> {
    return checkServer(this.connections.main, this.events);
  }

  write(destination: Destination, message: Outgoing): Promise<string | null> {
    return this.writer.write(destination, message);
  }

  cancel(set: string, id: string): Promise<boolean> {
    return this.writer.cancel(set, id);
  }

  sources(subscription: Subscription): Source[] {
    const { mode, contracts, identity } = subscription;
    if (mode === 'pattern' && this.settings.shardedPubSub) {
      throw new ConfigurationError(
        `${identity.handler}: no pattern hears sharded channels. Name the channels, or unset "shardedPubSub".`,
      );
    }
    if (identity.kind === 'channel')
      return [new ChannelSource(subscription, this.subscriber, this.events)];
    const worker = workerName();
    return contracts.flatMap((contract) =>
      partitionNames(contract.name, contract.partitions).map((name, index) =>
        this.source(subscription, contract, name, idPrefix(index, contract.partitions), worker),
      ),
    );
  }

  rateLimiter(
    { identity, contracts }: Subscription,
    limit: { max: number; per: number },
  ): RateLimiter {
    const { prefix } = this.ledger({ ...identity, name: contracts[0].name } as QueueAddress);
    return new RedisRateLimiter(this.connections, `${prefix}rate`, limit);
  }

  async queues(address: QueueAddress): Promise<RedisQueue[]> {
    if (address.partitions) await this.partitions.claim(address.name, address.partitions);
    const names =
      address.kind === 'stream' ? await this.partitionsOf(address.name) : [address.name];
    return names.map((name) => new RedisQueue(this.ledger({ ...address, name })));
  }

  async queuesOfHandler(handler: string): Promise<RedisQueue[]> {
    const addresses = await this.catalog.list({ withHandler: true });
    const queues = (await Promise.all(addresses.map((address) => this.queues(address)))).flat();
    const handlers = await Promise.all(queues.map((queue) => handlersOf(queue.ledger)));
    return queues.filter((_, index) => handlers[index]!.includes(handler));
  }

  /** One, or one for each partition. */
  async streams(stream: string): Promise<StreamAdmin[]> {
    const { connections } = this;
    const names = await this.partitionsOf(stream);
    return names.map((name) => new StreamAdmin(connections.main, name, connections.key(name)));
  }

  async close(limit: number): Promise<void> {
    await this.writer.close(limit);
    this.mover.close();
    this.subscriber.close();
    this.connections.close();
  }

  private source(
    subscription: Subscription,
    contract: Contract,
    name: string,
    idPrefix: string,
    worker: string,
  ): Source {
    const { connections, presence, events, streamStore, mover } = this;
    const { mode, settings } = subscription;
    const claimLayout = async (): Promise<void> => {
      if (contract.partitions) await this.partitions.claim(contract.name, contract.partitions);
    };
    if (mode === 'broadcast') {
      return new BroadcastSource(
        name,
        idPrefix,
        subscription,
        connections,
        streamStore,
        mover,
        events,
        claimLayout,
      );
    }

    const address = {
      kind: contract.kind,
      name: contract.name,
      group: settings.group,
    } as QueueAddress;
    const ledger = this.ledger({ ...address, name }, idPrefix);
    const report = (error: Error): void =>
      connections.reportFault(subscription.identity.handler, error);
    const lane = (content: Content): string =>
      laneOf(content, subscription, this.settings.maxMessageSize, report);
    let reader: Reader;
    if (mode === 'list') reader = new ListReader(ledger, settings, mover);
    else if (mode === 'delayed') reader = new DelayedReader(ledger);
    else reader = new GroupReader(ledger, settings, streamStore, mover, claimLayout, lane);
    const onJoin = (): void => this.catalog.recordHandler(address);
    return new DurableSource(reader, subscription, {
      worker,
      connections,
      presence,
      events,
      onJoin,
    });
  }

  private ledger({ kind, name, group }: QueueAddress, idPrefix?: string): Ledger {
    const { connections } = this;
    return new Ledger(
      connections.main,
      STRUCTURES[kind],
      name,
      connections.key(name),
      group,
      idPrefix,
    );
  }

  private async partitionsOf(stream: string): Promise<string[]> {
    const { connections } = this;
    return partitionNames(
      stream,
      await readPartitionMark(connections.main, connections.key(stream)),
    );
  }
}

/** For a feature that only Redis has: refuses any other broker, naming the feature. */
export function requireRedis(broker: Broker, feature: string): RedisBroker {
  if (broker instanceof RedisBroker) return broker;
  throw new ConfigurationError(`${feature} needs a real Redis, and this module runs without one.`);
}
