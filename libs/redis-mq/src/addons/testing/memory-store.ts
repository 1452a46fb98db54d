import type { QueueAddress } from '../../engine/ledger/queue.js';
import { ConfigurationError } from '../../message/errors.js';
import { type DurableKind, KINDS } from '../../message/kinds.js';
import { partitionsOf } from '../../queues/stream/partitioning.js';
import { MemoryDelayedSet } from './memory-delayed-set.js';
import { MemoryJobs } from './memory-jobs.js';
import { MemoryQueue } from './memory-queue.js';
import { MemorySchedules } from './memory-schedules.js';
import { MemoryStream } from './memory-stream.js';
import type { MemorySubscriber } from './memory-subscriber.js';
import type { MovableClock } from './movable-clock.js';
import { RateWindow } from './rate-window.js';

/** What Redis would hold. All the apps of one kit share it. */
export class MemoryStore {
  readonly subscribers: Set<MemorySubscriber> = new Set();
  readonly schedulesByJob: Map<string, MemorySchedules> = new Map();
  private readonly queues = new Map<string, MemoryQueue | MemoryStream>();
  private readonly kinds = new Map<string, DurableKind>();
  private readonly partitionCounts = new Map<string, number | undefined>();
  private readonly windows = new Map<string, RateWindow>();
  private readonly deduplications = new Map<string, Map<string, number>>();
  private lastItemId = 0;

  constructor(readonly clock: MovableClock) {}

  stream(name: string): MemoryStream {
    return this.open(name, 'stream', MemoryStream);
  }

  list(name: string): MemoryQueue {
    return this.open(name, 'list', MemoryQueue);
  }

  delayedSet(name: string): MemoryDelayedSet {
    return this.open(name, 'delayed', MemoryDelayedSet);
  }

  jobs(name: string): MemoryJobs {
    return this.open(name, 'job', MemoryJobs);
  }

  schedules(job: string): MemorySchedules {
    return obtain(this.schedulesByJob, job, () => new MemorySchedules(this.jobs(job)));
  }

  partitions(stream: string): MemoryStream[] {
    return partitionsOf(stream, this.partitionCounts.get(stream)).map(({ name }) =>
      this.stream(name),
    );
  }

  /** Frees the name of a queue that nothing reads. */
  forget(name: string): void {
    for (const part of partitionsOf(name, this.partitionCounts.get(name)))
      for (const map of [this.queues, this.kinds, this.deduplications]) map.delete(part.name);
    for (const map of [this.kinds, this.partitionCounts, this.schedulesByJob]) map.delete(name);
  }

  queuesOfHandler(handler: string): MemoryQueue[] {
    return [...this.queues.values()]
      .flatMap((each) => (each instanceof MemoryStream ? each.queues : each))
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

  /** For each deduplication id of a key, when its window ends. */
  deduplicationOf(name: string): Map<string, number> {
    return obtain(this.deduplications, name, () => new Map());
  }

  /** An id for a message that is stored with none. */
  nextId(): string {
    return `${Math.floor(this.clock.now() * 1_000)}-${++this.lastItemId}`;
  }

  private open<Queue extends MemoryQueue | MemoryStream>(
    name: string,
    kind: DurableKind,
    Type: new (name: string, clock: MovableClock) => Queue,
  ): Queue {
    this.claimName(name, kind);
    return obtain(this.queues, name, () => new Type(name, this.clock)) as Queue;
  }

  /** In Redis a name is a key, and a key has one type. */
  private claimName(name: string, kind: DurableKind): void {
    const actual = obtain(this.kinds, name, () => kind);
    if (actual === kind) return;
    const [is, wanted] = [actual, kind].map((each) => KINDS[each].redisType);
    throw new ConfigurationError(
      `The key "${name}" holds a ${is}, not a ${wanted}. Use another name.`,
    );
  }
}

function obtain<Value>(map: Map<string, Value>, key: string, make: () => Value): Value {
  if (!map.has(key)) map.set(key, make());
  return map.get(key)!;
}
