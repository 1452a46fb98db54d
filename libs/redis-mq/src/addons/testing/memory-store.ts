import type { QueueAddress } from '../../engine/ledger/queue.js';
import { ConfigurationError } from '../../message/errors.js';
import { type Content, toBuffer } from '../../message/message.js';
import type { OutgoingJob } from '../../queues/job/job-format.js';
import type { OutgoingItem } from '../../queues/list/list-producer.js';
import { partitionsOf } from '../../queues/stream/partitioning.js';
import type { OutgoingEntry } from '../../queues/stream/stream-producer.js';
import type { Destination } from '../../engine/producer/writer.js';
import { MemoryDelayedSet } from './memory-delayed-set.js';
import { MemoryJobs } from './memory-jobs.js';
import { MemoryQueue } from './memory-queue.js';
import { MemorySchedules } from './memory-schedules.js';
import { MemoryStream } from './memory-stream.js';
import type { MemorySubscriber } from './memory-subscriber.js';
import type { MovableClock } from './movable-clock.js';
import { RateWindow } from './rate-window.js';

type Outgoing = OutgoingEntry & OutgoingItem & OutgoingJob;

/** What became of a send that was stored. */
export interface StoredSend {
  readonly destination: Destination;
  readonly content: Content;
  /** The id that its handlers see. */
  readonly id: string;
  /** What the producer is told: that id, or the count of receivers. */
  readonly reply: string;
  readonly dueAt: number | undefined;
  readonly key: string | undefined;
}

const REDIS_TYPES = { stream: 'stream', list: 'list', delayed: 'zset', job: 'hash' };

/** What Redis would hold. All the apps of one kit share it. */
export class MemoryStore {
  readonly subscribers: Set<MemorySubscriber> = new Set();
  readonly schedulesByJob: Map<string, MemorySchedules> = new Map();
  private readonly streams = new Map<string, MemoryStream>();
  private readonly lists = new Map<string, MemoryQueue>();
  private readonly sets = new Map<string, MemoryDelayedSet>();
  private readonly jobQueues = new Map<string, MemoryJobs>();
  private readonly kinds = new Map<string, QueueAddress['kind']>();
  private readonly partitionCounts = new Map<string, number | undefined>();
  private readonly windows = new Map<string, RateWindow>();
  /** When the window of each deduplication id ends. */
  private readonly seenUntil = new Map<string, number>();
  private lastItemId = 0;

  constructor(readonly clock: MovableClock) {}

  stream(name: string): MemoryStream {
    this.claimName(name, 'stream');
    return obtain(this.streams, name, () => new MemoryStream(name, this.clock));
  }

  list(name: string): MemoryQueue {
    this.claimName(name, 'list');
    return obtain(this.lists, name, () => new MemoryQueue(name, this.clock));
  }

  delayedSet(name: string): MemoryDelayedSet {
    this.claimName(name, 'delayed');
    return obtain(this.sets, name, () => new MemoryDelayedSet(name, this.clock));
  }

  jobs(name: string): MemoryJobs {
    this.claimName(name, 'job');
    return obtain(this.jobQueues, name, () => new MemoryJobs(name, this.clock));
  }

  schedules(job: string): MemorySchedules {
    return obtain(this.schedulesByJob, job, () => new MemorySchedules(this.jobs(job)));
  }

  /** One, or one for each partition. */
  queues({ kind, name, group }: QueueAddress): MemoryQueue[] {
    if (kind === 'job') return [this.jobs(name)];
    if (kind !== 'stream') return [kind === 'list' ? this.list(name) : this.delayedSet(name)];
    return this.partitions(name).map((stream) => stream.group(group!));
  }

  partitions(stream: string): MemoryStream[] {
    return partitionsOf(stream, this.partitionCounts.get(stream)).map(({ name }) =>
      this.stream(name),
    );
  }

  /** Frees the name of a queue that nothing reads. */
  forget(name: string): void {
    for (const part of partitionsOf(name, this.partitionCounts.get(name))) {
      for (const map of [this.streams, this.lists, this.sets, this.jobQueues, this.kinds])
        map.delete(part.name);
    }
    for (const map of [this.kinds, this.partitionCounts, this.schedulesByJob]) map.delete(name);
    for (const key of this.seenUntil.keys())
      if ((JSON.parse(key) as string[])[1] === name) this.seenUntil.delete(key);
  }

  queuesOfHandler(handler: string): MemoryQueue[] {
    const groups = [...this.streams.values()].flatMap((stream) => stream.queues);
    const all = [
      ...groups,
      ...this.lists.values(),
      ...this.sets.values(),
      ...this.jobQueues.values(),
    ];
    return all
      .flatMap((queue) => [queue, queue.letters ?? []].flat())
      .filter((queue) => queue.handlers.has(handler));
  }

  /** The starts in the window of a queue's rate limit. */
  windowOf({ kind, name, group }: QueueAddress): RateWindow {
    return obtain(
      this.windows,
      JSON.stringify([kind, name, group]),
      () => new RateWindow(this.clock),
    );
  }

  /** The first to use a stream decides its partitions, and all others must agree. */
  claimPartitions(stream: string, partitions: number | undefined): void {
    this.claimName(stream, 'stream');
    const actual = obtain(this.partitionCounts, stream, () => partitions);
    if (actual === partitions) return;
    throw new ConfigurationError(
      `The stream "${stream}" has ${actual ?? 'no'} partitions, and is used here with ${partitions ?? 'none'}. Use one contract for it everywhere.`,
    );
  }

  /** Gives nothing where the message asked not to be stored. */
  write(destination: Destination, message: Outgoing): StoredSend | undefined {
    const { kind, name, partOf } = destination;
    const { deduplicate, due, createStream = true, trim } = message;
    if (kind !== 'channel') this.claimName(name, kind);
    if (kind !== 'stream' && kind !== 'channel') this.queues({ kind, name })[0]!.isUsed = true;
    if (kind === 'stream') {
      this.claimPartitions(partOf?.name ?? name, partOf?.parts);
      if (!createStream && !this.stream(name).exists) return undefined;
      this.stream(name).retain(message.retention);
    }
    const now = this.clock.now();
    const seenKey = JSON.stringify([kind, name, deduplicate?.id]);
    if (deduplicate && now < (this.seenUntil.get(seenKey) ?? 0)) return undefined;
    if (trim) this.stream(name).checkTrim(trim);

    const content = Array.isArray(message.content)
      ? message.content.map(toBuffer)
      : toBuffer(message.content);
    const dueAt = due && ('at' in due ? due.at : now + due.delay);
    const stored =
      kind === 'job'
        ? this.jobs(name).addJob(content, message, dueAt)
        : dueAt === undefined
          ? this.store(destination, content, message)
          : this.schedule(destination, content, message, dueAt);
    if (stored === undefined) return undefined;
    if (deduplicate) this.seenUntil.set(seenKey, now + deduplicate.window);
    const id = (partOf?.idPrefix ?? '') + stored;
    const counts =
      kind === 'channel' &&
      [...this.subscribers].map((each) => each.receive(name, content as Buffer, id));
    return {
      destination,
      content,
      id,
      reply: counts ? String(counts.reduce((sum, count) => sum + count, 0)) : id,
      dueAt,
      key: message.key,
    };
  }

  /** In Redis a name is a key, and a key has one type. */
  private claimName(name: string, kind: QueueAddress['kind']): void {
    const actual = obtain(this.kinds, name, () => kind);
    if (actual === kind) return;
    const [is, wanted] = [actual, kind].map((each) => REDIS_TYPES[each]);
    throw new ConfigurationError(
      `The key "${name}" holds a ${is}, not a ${wanted}. Use another name.`,
    );
  }

  private store(
    { kind, name }: Destination,
    content: Content,
    { id, pushTo }: Pick<Outgoing, 'id' | 'pushTo'>,
  ): string {
    if (kind === 'stream') return this.stream(name).add(content, id);
    const itemId = `${Math.floor(this.clock.now() * 1_000)}-${++this.lastItemId}`;
    if (kind === 'list') this.list(name).add(itemId, content, pushTo === 'right' ? 0 : undefined);
    return itemId;
  }

  private schedule(
    to: Destination,
    content: Content,
    { id, pushTo }: Outgoing,
    at: number,
  ): string {
    if (to.kind === 'delayed') this.delayedSet(to.name).schedule(id!, content, at);
    else {
      const { delayedSends } = to.kind === 'list' ? this.list(to.name) : this.stream(to.name);
      const cancel = this.clock.at(
        at,
        () => (delayedSends.delete(cancel), this.store(to, content, { pushTo })),
      );
      delayedSends.add(cancel);
    }
    return id!;
  }
}

function obtain<Value>(map: Map<string, Value>, key: string, make: () => Value): Value {
  if (!map.has(key)) map.set(key, make());
  return map.get(key)!;
}
