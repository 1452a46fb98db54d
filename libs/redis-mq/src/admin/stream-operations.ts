import type { Broker } from '../broker/broker.js';
import { requireRedis } from '../broker/redis-broker.js';
import { type CodecOption, entryCodecRule } from '../message/codec.js';
import { type QueueRef, toContract } from '../message/contract.js';
import { ConfigurationError } from '../message/errors.js';
import { idPrefix, splitId } from '../queues/stream/partitioning.js';
import { compareIds } from '../redis/entry-ids.js';
import * as rule from '../support/rules.js';
import { positionRule, type StreamPosition } from '../queues/stream/terms.js';
import { isReplyError, RedisReplyError } from '../redis/errors.js';
import type { ConsumerInfo, StreamAdmin } from '../queues/stream/stream-admin.js';
import { present, type StoredMessage } from '../message/stored-message.js';
import { type GroupTarget, readTarget } from './target.js';

/** Which entries `range` reads. */
export interface RangeOptions {
  /** An id or a time, included. A leading `(` leaves the id out, for paging. Default: the first. */
  start?: string | Date;
  /** Likewise. Default: the last. */
  end?: string | Date;
  /** Default: 100. */
  limit?: number;
  newestFirst?: boolean;
  codec?: CodecOption;
}

const bound = rule.either(
  rule.matching(
    'an entry id',
    (id) => typeof id === 'string' && /^([-+]|\(?(\d+\/)?\d+(-\d+)?)$/.test(id),
  ),
  rule.date,
);
const rangeRules: rule.Rules<RangeOptions> = {
  start: bound,
  end: bound,
  limit: rule.integer(1, 10_000),
  newestFirst: rule.flag,
  codec: entryCodecRule,
};

/** The part of the admin that is about streams, groups and consumers. Each covers every partition. */
export class StreamOperations {
  constructor(protected readonly broker: Broker) {}

  /** Reads entries without consuming them. Partitions are merged by id. */
  async range<Payload = unknown>(
    stream: QueueRef<'stream', Payload>,
    options: RangeOptions = {},
  ): Promise<StoredMessage<Payload>[]> {
    const { name, codec: declared } = toContract('stream', stream);
    const checked = rule.readOptions(`Reading "${name}"`, options, rangeRules);
    const { start = '-', end = '+', limit = 100, newestFirst = false, codec = declared } = checked;
    const pages = await this.onStream('range', name, (part, partition) =>
      part.range(
        boundOf(start, partition, 'start'),
        boundOf(end, partition, 'end'),
        limit,
        newestFirst,
      ),
    );
    return pages
      .flatMap((page, partition) => page.map(([id, fields]) => ({ id, fields, partition })))
      .sort(
        (a, b) => (compareIds(a.id, b.id) || a.partition - b.partition) * (newestFirst ? -1 : 1),
      )
      .slice(0, limit)
      .map(({ id, fields, partition }) =>
        present(idPrefix(partition, pages.length) + id, fields, codec),
      );
  }

  /** Creates a group, and its stream if need be. Gives `false` if the group was there. */
  async createGroup(target: GroupTarget, from: StreamPosition = 'beginning'): Promise<boolean> {
    const start = rule.readValue<StreamPosition>('createGroup', 'from', from, positionRule);
    const created = await this.onGroup('createGroup', target, (part, group) =>
      part.createGroup(group, start),
    );
    return created.includes(true);
  }

  /** Makes a group read on from another position, earlier or later. Its pending messages stay. */
  async rewindGroup(target: GroupTarget, to: StreamPosition): Promise<void> {
    const start = rule.readValue<StreamPosition>('rewindGroup', 'to', to, positionRule);
    await this.onGroup('rewindGroup', target, (part, group) => part.rewindGroup(group, start));
  }

  /**
   * Destroys a group, and gives whether it existed. It refuses one with unfinished messages or dead
   * letters unless forced. A handler that still runs creates its group again.
   */
  async destroyGroup(
    target: GroupTarget,
    { force = false }: { force?: boolean } = {},
  ): Promise<boolean> {
    const existed = await this.onGroup('destroyGroup', target, (part, group) =>
      part.destroyGroup(group, force),
    );
    return existed.includes(true);
  }

  /** The members of a group, as Redis lists them. */
  async consumers(target: GroupTarget): Promise<ConsumerInfo[]> {
    return (await this.onGroup('consumers', target, (part, group) => part.consumers(group))).flat();
  }

  /** Creates a consumer, for another program to read as. Gives `false` if it was there. */
  async createConsumer(target: GroupTarget, consumer: string): Promise<boolean> {
    rule.readValue('createConsumer', 'consumer', consumer, rule.text);
    const created = await this.onGroup('createConsumer', target, (part, group) =>
      part.createConsumer(group, consumer),
    );
    return created.includes(true);
  }

  /** Deletes a consumer. What it held is released to the group's handlers; gives how many messages. */
  async deleteConsumer(target: GroupTarget, consumer: string): Promise<number> {
    rule.readValue('deleteConsumer', 'consumer', consumer, rule.text);
    const counts = await this.onGroup('deleteConsumer', target, (part, group) =>
      part.deleteConsumer(group, consumer),
    );
    return counts.reduce((sum, count) => sum + count, 0);
  }

  private onGroup<Result>(
    feature: string,
    target: GroupTarget,
    work: (part: StreamAdmin, group: string) => Promise<Result>,
  ): Promise<Result[]> {
    const { name, group, contract } = readTarget(target);
    if (group === undefined) throw new ConfigurationError(`${feature} takes { stream, group }.`);
    const run = (): Promise<Result[]> =>
      this.onStream(feature, name, (part) => work(part, group), contract.partitions);
    const { order } = this.broker;
    return (feature === 'consumers' ? order.readAll(name, run) : order.changeAll(name, run)).catch(
      (error: unknown) => {
        const isMissing =
          isReplyError(error, 'NOGROUP') ||
          (error instanceof RedisReplyError && /no such key|key to exist/.test(error.message));
        throw isMissing
          ? new ConfigurationError(`The stream "${name}" has no group "${group}".`)
          : error;
      },
    );
  }

  private async onStream<Result>(
    feature: string,
    stream: string,
    work: (part: StreamAdmin, partition: number) => Promise<Result>,
    partitions?: number,
  ): Promise<Result[]> {
    const redis = requireRedis(this.broker, `RedisMqAdmin.${feature}`);
    await redis.drivers.stream.partitions.claim(stream, partitions);
    const parts = await redis.drivers.stream.streams(stream);
    return Promise.all(
      parts.map((part, index) =>
        work(part, index).catch(async (error: unknown) =>
          Promise.reject(await part.stream.explain(error)),
        ),
      ),
    );
  }
}

/** Equal ids sort by partition, so a bound that names one includes its id on one side of it only. */
function boundOf(value: string | Date, partition: number, side: 'start' | 'end'): string {
  if (typeof value !== 'string') return String(value.getTime());
  const [named, id] = splitId(value.replace('(', ''));
  if (named === undefined) return value;
  const isInside = partition > named === (side === 'start');
  return (partition === named ? value.startsWith('(') : !isInside) ? `(${id}` : id;
}
