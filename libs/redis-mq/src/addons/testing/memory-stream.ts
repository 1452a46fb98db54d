import { needsRedis } from '../../broker/redis-broker.js';
import { SendError } from '../../message/errors.js';
import { type Content, sizeOf } from '../../message/message.js';
import { idBefore, type StreamPosition } from '../../queues/stream/terms.js';
import type { Retention } from '../../message/contract.js';
import type { RawTrim } from '../../queues/stream/stream-producer.js';
import { compareIds } from '../../redis/entry-ids.js';
import { MemoryKey } from './memory-key.js';
import { MemoryQueue, newItem } from './memory-queue.js';

interface Entry {
  readonly id: string;
  readonly content: Content;
}

/** What a stream keeps by default, once it has a group. */
const DEFAULT_RETENTION: Retention = { maxAge: 24 * 60 * 60 * 1_000, maxBytes: 64 * 1024 * 1024 };

/** One stream, or one partition. It keeps every entry, and gives each group a queue of them. */
export class MemoryStream extends MemoryKey {
  readonly entries: Entry[] = [];
  /** How the stream of this name is split, once a send or a handler has said so. */
  layout: { readonly partitions: number | undefined } | undefined;
  private readonly groups = new Map<string, MemoryQueue>();
  /** For each group that a handler has created, the id that it reads on from. */
  private readonly starts = new Map<string, string>();
  private retention: Retention | undefined;
  private isTimed = false;

  get exists(): boolean {
    return this.entries.length + this.starts.size > 0;
  }

  get groupNames(): string[] {
    return [...this.starts.keys()];
  }

  get queues(): MemoryQueue[] {
    return [...this.groups.values()];
  }

  private get lastId(): string {
    return this.entries.at(-1)?.id ?? '0-0';
  }

  /** Appends an entry as `XADD` does, and gives its id. */
  add(content: Content, wantedId: string = '*'): string {
    const id = this.resolve(wantedId);
    if (compareIds(id, this.lastId) <= 0) {
      throw new SendError(`The id ${wantedId} is not above the last of "${this.name}".`, false);
    }
    if (this.entries.length === 0) this.isTimed = wantedId === '*';
    this.entries.push({ id, content });
    for (const [group, queue] of this.groups) {
      if (compareIds(id, this.starts.get(group) ?? '0-0') > 0) queue.add(newItem(id, content));
    }
    this.wake();
    return id;
  }

  /** The retention that was set last holds. */
  retain(retention: Retention | undefined): void {
    this.retention = retention ?? this.retention;
  }

  /** Lets a raw trim pass for as long as it would delete nothing. */
  checkTrim({ strategy, threshold }: RawTrim): void {
    const [first] = this.entries;
    const wouldDelete =
      strategy === 'MAXLEN'
        ? this.entries.length >= Number(threshold)
        : first && compareIds(first.id, idBefore(String(threshold))) < 0;
    if (wouldDelete) throw needsRedis(`Deleting entries of "${this.name}" by "maxLen" or "minId"`);
  }

  /** A group that is not created yet has all entries waiting, and can be paused, as in Redis. */
  group(name: string): MemoryQueue {
    let queue = this.groups.get(name);
    if (queue) return queue;
    this.groups.set(name, (queue = new MemoryQueue(this.name, this.clock)));
    queue.stream = this;
    for (const { id, content } of this.entries) queue.add(newItem(id, content));
    return queue;
  }

  /** Only the first call for a group counts. */
  createGroup(name: string, from: StreamPosition, ofModule: Retention | undefined): MemoryQueue {
    const queue = this.group(name);
    if (this.starts.has(name)) return queue;
    const start = this.startOf(from, ofModule);
    this.starts.set(name, start);
    queue.dropWaiting(queue.unfinished.values().filter(({ id }) => compareIds(id, start) <= 0));
    return queue;
  }

  /** A handler that still runs keeps its group, emptied. */
  destroyGroup(name: string): void {
    const queue = this.group(name);
    queue.reset();
    if (queue.readers.size > 0) return;
    this.groups.delete(name);
    this.starts.delete(name);
  }

  /** The id that a new reader reads on from. Refused where Redis may have trimmed what follows. */
  startOf(position: StreamPosition, ofModule: Retention | undefined): string {
    const start = position === 'latest' ? this.lastId : idBefore(position);
    const unread = this.entries.filter(({ id }) => compareIds(id, start) > 0);
    const byDefault = this.isTimed && this.starts.size > 0 && DEFAULT_RETENTION;
    const {
      maxAge = Infinity,
      maxLength = Infinity,
      maxBytes = Infinity,
    } = (this.retention ?? ofModule ?? byDefault) || {};
    const age = unread[0] ? this.clock.now() - Number.parseInt(unread[0].id) : 0;
    const bytes = unread.reduce((sum, { content }) => sum + sizeOf(content), 0);
    if (age <= maxAge && unread.length <= maxLength && bytes <= maxBytes) return start;
    throw needsRedis(`Reading entries of "${this.name}" that are past its "retention"`);
  }

  private resolve(wanted: string): string {
    const [lastTime, lastSequence] = this.lastId.split('-').map(BigInt) as [bigint, bigint];
    const now = BigInt(Math.floor(this.clock.now()));
    const full = wanted === '*' ? `${now > lastTime ? now : lastTime}-*` : wanted;
    const [time, sequence = '0'] = full.split('-') as [string, string?];
    if (sequence !== '*') return `${time}-${sequence}`;
    return `${time}-${BigInt(time) === lastTime ? lastSequence + 1n : 0}`;
  }
}
