import type { Source } from '../../engine/consumer/source.js';
import type { Subscription } from '../../engine/consumer/subscription.js';
import { DurableDriver, type Services } from '../../engine/driver.js';
import type { Fetcher } from '../../engine/ledger/fetcher.js';
import type { Ledger, Structure } from '../../engine/ledger/ledger.js';
import type { QueueAddress } from '../../engine/ledger/queue.js';
import { RedisQueue } from '../../engine/ledger/redis-queue.js';
import type { Room } from '../../engine/producer/send-buffer.js';
import type { Contract, Retention } from '../../message/contract.js';
import type { Bytes } from '../../message/message.js';
import { unpack } from '../../redis/packed-fields.js';
import { QueueKey } from '../../redis/queue-key.js';
import type { Argument } from '../../redis/shared-connection.js';
import { countUnread } from './backlog.js';
import { BroadcastSource } from './broadcast-source.js';
import { GroupFetcher } from './group-fetcher.js';
import { History } from './history.js';
import { laneFinder } from './ordering-key.js';
import { partitionsOf } from './partitioning.js';
import { Partitions, readPartitionMark } from './partitions.js';
import { pendingIn } from './pending.js';
import { destroyGroup, groupsOf } from './stream-admin.js';
import type { OutgoingEntry } from './stream-producer.js';

const stream: Structure = {
  redisType: 'stream',
  name: 'stream',
  segments: { waiting: ['ready', 'lanes', 'unread'], handled: ['handled'] },
  tokensIn: pendingIn,
  goneCodes: ['NOGROUP'],
  groupsOf,
  contentOf: unpack,
  contentOfScheduled(packed) {
    const command = unpack(packed);
    return command.slice(command.findIndex((argument) => argument.toString() === '*') + 1);
  },
  countUnread,
};

/** Streams, whole or in partitions, read by groups or by broadcast. */
export class StreamDriver extends DurableDriver {
  private readonly partitions: Partitions;
  private readonly history: History;

  constructor(
    services: Services,
    private readonly settings: { retention?: Retention; maxMessageSize: number },
  ) {
    const history = new History(settings.retention);
    const partitions = new Partitions((name) => new QueueKey(services, stream, name));
    super(services, 'stream', stream, {
      command: commandOf,
      setting: (named) => history.settingOf(named),
      check: ({ partOf }) => partOf && partitions.check(partOf.name, partOf.parts),
    });
    this.history = history;
    this.partitions = partitions;
  }

  override sources(subscription: Subscription): Source[] {
    if (subscription.settings.group !== undefined) return super.sources(subscription);
    const [{ name, partitions }] = subscription.contracts;
    const claim = this.partitions.sharedClaim(subscription.contracts[0]);
    return partitionsOf(name, partitions).map(({ name, idPrefix }) => {
      const queue = new QueueKey(this.services, stream, name);
      return new BroadcastSource(queue, idPrefix, subscription, this.services, this.history, claim);
    });
  }

  override async queues({ name, group, partitions }: QueueAddress): Promise<RedisQueue[]> {
    await this.partitions.claim(name, partitions);
    return (await this.partitions.find(name)).map(
      (part) => new RedisQueue(this.ledger(part, group)),
    );
  }

  override ledgersOf({ name, partitions }: Contract, group: string | undefined): Ledger[] {
    return partitionsOf(name, partitions).map((part) =>
      this.ledger(part.name, group, part.idPrefix),
    );
  }

  override partsOf(name: string): Promise<string[]> {
    return this.partitions.find(name);
  }

  dropHistory(name: string): Promise<Room> {
    return this.history.dropDefault(new QueueKey(this.services, stream, name));
  }

  override async expireHistory(name: string): Promise<number> {
    const parts = await this.partitions.find(name);
    const delays = parts.map((part) =>
      this.history.expire(new QueueKey(this.services, stream, part), parts.length),
    );
    return Math.min(...(await Promise.all(delays)));
  }

  override async removeGroup(name: string, group: string, force: boolean): Promise<void> {
    for (const part of await this.partsOf(name))
      await destroyGroup(this.ledger(part, group), force);
    // The partitions share one rate limit, under the stream's own name.
    const { queue, keyOf } = this.ledger(name, group);
    await queue.connection.call('unlink', [keyOf('rate')]);
  }

  override async removeName(name: string): Promise<void> {
    const { queue, keyOf } = this.ledger(name);
    if (await readPartitionMark(queue.connection, queue.key))
      await queue.connection.call('unlink', [queue.key, keyOf('rate')]);
  }

  protected fetchers(subscription: Subscription): Fetcher[] {
    const { contracts, identity } = subscription;
    const claim = this.partitions.sharedClaim(contracts[0]);
    return this.ledgersOf(contracts[0], identity.group).map(
      (ledger, at) =>
        new GroupFetcher(
          ledger,
          subscription,
          this.history,
          claim,
          laneFinder(subscription, this.settings.maxMessageSize, this.services.events, at),
        ),
    );
  }
}

function commandOf({ content, id, createStream, trim }: OutgoingEntry): Argument[] {
  const command: Argument[] = ['XADD'];
  if (createStream === false) command.push('NOMKSTREAM');
  if (trim) command.push(trim.strategy, trim.approximate ? '~' : '=', trim.threshold);
  command.push(id ?? '*', ...(content as Bytes[]));
  return command;
}
