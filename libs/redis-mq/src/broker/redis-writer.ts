import { randomBytes } from 'node:crypto';
import { cancelScheduled, delayedStore } from '../delayed/delayed-structure.js';
import { listStore } from '../list/list-structure.js';
import { within } from '../message/clock.js';
import { toError } from '../message/errors.js';
import { wallTime } from '../message/real-time.js';
import type { Mover } from '../producer/mover.js';
import type { Route } from '../producer/outbox.js';
import { Outboxes } from '../producer/outboxes.js';
import { ScriptRoute, type Shipping } from '../producer/script-route.js';
import type { Store } from '../producer/store.js';
import type { Destination, Outgoing, Writer } from '../producer/writer.js';
import { ChannelRoute } from '../pubsub/channel-route.js';
import type { Connections } from '../redis/connections.js';
import { REDIS_TYPES } from '../redis/wrong-type.js';
import type { Partitions } from '../stream/partitions.js';
import type { StreamStore } from '../stream/stream-store.js';
import type { Catalog } from './catalog.js';
import type { BrokerSettings } from './settings.js';

/** The parts of a Redis broker that its writer and its sources share. */
export interface RedisParts {
  readonly settings: BrokerSettings;
  readonly connections: Connections;
  readonly catalog: Catalog;
  readonly mover: Mover;
  readonly partitions: Partitions;
  readonly streamStore: StreamStore;
}

/** Routes each send to the outbox of its key. */
export class RedisWriter implements Writer {
  private readonly shipping: Shipping;
  private readonly outboxes: Outboxes;
  private readonly stores: Record<keyof typeof REDIS_TYPES, Store>;

  constructor(private readonly parts: RedisParts) {
    const { connections, settings, streamStore } = parts;
    const { sendTimeout, waitForReplicas } = settings;
    // WAIT blocks its connection, and must not hold up heartbeats and acks.
    const link = waitForReplicas > 0 ? connections.openLink() : connections.main;
    const producerId = randomBytes(8).toString('hex');
    this.shipping = { link, producerId, sendTimeout, waitForReplicas };
    this.stores = { stream: streamStore, list: listStore, delayed: delayedStore };
    this.outboxes = new Outboxes(link, sendTimeout, (destination) => this.routeTo(destination));
  }

  write(destination: Destination, message: Outgoing): Promise<string | null> {
    const stored = this.outboxes.add(destination, message);
    const { due } = message;
    const { kind, name } = destination;
    if (!due || (kind !== 'stream' && kind !== 'list')) return stored;
    // The reader may be another program, so the sender too moves what it has delayed.
    return stored.then((id) => {
      const dueIn = 'delay' in due ? due.delay + 1 : Math.max(due.at - wallTime(), 0);
      this.parts.mover.expect(this.stores[kind], this.parts.connections.key(name), dueIn);
      return id;
    });
  }

  async cancel(set: string, id: string): Promise<boolean> {
    const { link, sendTimeout } = this.shipping;
    const cancel = async (): Promise<boolean> => {
      // A cancel must not overtake the schedule that it is meant for.
      await this.outboxes.flush({ kind: 'delayed', name: set });
      return cancelScheduled(link, this.parts.connections.key(set), id);
    };
    const outcome = await within(sendTimeout, cancel()).catch(toError);
    if (typeof outcome === 'boolean') return outcome;
    const cause = outcome?.message ?? `no answer within ${sendTimeout} ms`;
    throw new Error(
      `Cancelling in "${set}" was not confirmed: ${cause}. The handler may still run.`,
    );
  }

  close(limit: number): Promise<void> {
    return this.outboxes.close(limit);
  }

  private routeTo({ kind, name }: Destination): Route {
    const { connections, settings, catalog, partitions } = this.parts;
    if (kind === 'channel') {
      const channel = connections.channelPrefix + name;
      return new ChannelRoute(name, channel, this.shipping.link, settings.shardedPubSub);
    }
    const key = connections.key(name);
    const route = new ScriptRoute(name, key, REDIS_TYPES[kind], this.stores[kind], this.shipping);
    let queue = name;
    return {
      name,
      isRepeatable: true,
      check({ partitionOf }) {
        queue = partitionOf?.stream ?? name;
        return partitionOf && partitions.check(partitionOf);
      },
      async deliver(batch, serial) {
        const receipts = await route.deliver(batch, serial);
        if (typeof receipts[0] === 'string') catalog.recordSend(kind, queue);
        return receipts;
      },
    };
  }
}
