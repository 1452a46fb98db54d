import type { Broker } from '../broker/broker.js';
import { requireRedis } from '../broker/redis-broker.js';
import type { Ledger } from '../engine/ledger/ledger.js';
import { type QueueAddress, sumOf } from '../engine/ledger/queue.js';
import type { RedisQueue } from '../engine/ledger/redis-queue.js';
import { type CodecOption, entryCodecRule } from '../message/codec.js';
import { type QueueRef, toContract } from '../message/contract.js';
import { ConfigurationError } from '../message/errors.js';
import { present, type StoredMessage } from '../message/stored-message.js';
import { type Entry, pagesOf } from '../queues/stream/entries.js';
import { idPrefix, splitId } from '../queues/stream/partitioning.js';
import * as groups from '../queues/stream/stream-admin.js';
import { positionRule, type StreamPosition } from '../queues/stream/terms.js';
import { compareIds } from '../redis/entry-ids.js';
import { RedisReplyError } from '../redis/errors.js';
import * as rule from '../support/rules.js';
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

/** How Redis says that a group does not exist, or that its stream does not. */
const NO_GROUP = /^NOGROUP|no such key|key to exist/;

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
    const pages = await this.onStream('range', { kind: 'stream', name }, async ({ queue }, at) => {
      const [low, high] = [boundOf(start, at, 'start'), boundOf(end, at, 'end')];
      const steps = newestFirst
        ? pagesOf(queue, [high, low], 'reverse', limit)
        : pagesOf(queue, [low, high], 'forward', limit);
      const entries: Entry[] = [];
      for await (const step of steps) entries.push(...step.entries);
      return entries;
    });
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
    const created = await this.onGroup('createGroup', target, (ledger) =>
      groups.placeGroup(ledger, 'CREATE', start),
    );
    return created.includes(true);
  }

  /** Makes a group read on from another position, earlier or later. Its pending messages stay. */
  async rewindGroup(target: GroupTarget, to: StreamPosition): Promise<void> {
    const start = rule.readValue<StreamPosition>('rewindGroup', 'to', to, positionRule);
    await this.onGroup('rewindGroup', target, (ledger) => groups.rewindGroup(ledger, start));
  }

  /**
   * Destroys a group, and gives whether it existed. It refuses one with unfinished messages or dead
   * letters unless forced. A handler that still runs creates its group again.
   */
  async destroyGroup(
    target: GroupTarget,
    { force = false }: { force?: boolean } = {},
  ): Promise<boolean> {
    const existed = await this.onGroup('destroyGroup', target, (ledger) =>
      groups.destroyGroup(ledger, force),
    );
    return existed.includes(true);
  }

  /** The members of a group, as Redis lists them. */
  async consumers(target: GroupTarget): Promise<groups.ConsumerInfo[]> {
    return (await this.onGroup('consumers', target, groups.consumersOf, 'readAll')).flat();
  }

  /** Creates a consumer, for another program to read as. Gives `false` if it was there. */
  async createConsumer(target: GroupTarget, consumer: string): Promise<boolean> {
    rule.readValue('createConsumer', 'consumer', consumer, rule.text);
    const created = await this.onGroup('createConsumer', target, (ledger) =>
      groups.createConsumer(ledger, consumer),
    );
    return created.includes(true);
  }

  /** Deletes a consumer. What it held is released to the group's handlers; gives how many messages. */
  async deleteConsumer(target: GroupTarget, consumer: string): Promise<number> {
    rule.readValue('deleteConsumer', 'consumer', consumer, rule.text);
    const counts = await this.onGroup('deleteConsumer', target, (ledger) =>
      groups.deleteConsumer(ledger, consumer),
    );
    return sumOf(counts, (count) => count);
  }

  /** For a method that the testing kit does not have. */
  protected redisQueues(method: string, address: QueueAddress): Promise<RedisQueue[]> {
    return requireRedis(this.broker, `RedisMqAdmin.${method}`).queues(address);
  }

  private onGroup<Result>(
    method: string,
    target: GroupTarget,
    work: (ledger: Ledger) => Promise<Result>,
    access: 'readAll' | 'changeAll' = 'changeAll',
  ): Promise<Result[]> {
    const address = readTarget(target);
    if (!address.group) throw new ConfigurationError(`${method} takes { stream, group }.`);
    return this.broker.order[access](address.name, () => this.onStream(method, address, work));
  }

  private async onStream<Result>(
    method: string,
    address: QueueAddress,
    work: (ledger: Ledger, partition: number) => Promise<Result>,
  ): Promise<Result[]> {
    const results = (await this.redisQueues(method, address)).map(({ ledger }, partition) =>
      work(ledger, partition).catch(async (error: unknown) => {
        throw error instanceof RedisReplyError && NO_GROUP.test(error.message)
          ? new ConfigurationError(`The stream "${address.name}" has no group "${address.group}".`)
          : await ledger.queue.explain(error);
      }),
    );
    return Promise.all(results);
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
