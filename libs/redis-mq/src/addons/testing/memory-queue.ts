import { randomUUID } from 'node:crypto';
import type { Outcome, Settlement } from '../../engine/consumer/source.js';
import { qualifiedId } from '../../engine/ledger/dead-names.js';
import type { DeadCount, Queue, QueueStats } from '../../engine/ledger/queue.js';
import { errorForStorage } from '../../message/error-text.js';
import type { Content } from '../../message/message.js';
import type { StoredDeadLetter } from '../../message/stored-message.js';
import type { JobDelivery } from '../../queues/job/job-context.js';
import type { JobState } from '../../queues/job/job.js';
import { MemoryKey } from './memory-key.js';
import { MultiMap, removeFrom } from './multi-map.js';

/** One message of a queue, from its arrival to its end. Every message has the states of a job. */
export interface Item extends Omit<JobDelivery, 'source' | 'attempt'> {
  state: JobState;
  /** How many of its runs have succeeded or failed. */
  attempts: number;
  isRedriven?: boolean;
  /** Its place in the order of first fetching, which it keeps when it is released. */
  rank?: number;
  /** The items of one lane run one at a time, in the order in which they became due. */
  lane?: string;
  dueAt?: number;
  retryAt?: number;
  /** Cancels the timer that ends its delay or its backoff. */
  cancelTimer?: () => void;
}

/** How one handler fetches from a queue. */
export interface Reading {
  readonly popFrom?: 'left' | 'right';
  /** Set for an ordered group. */
  readonly laneOf?: (content: Content) => string;
  readonly atMostOnce?: boolean;
}

export function newItem(id: string, content: Content): Item {
  return { id, token: randomUUID(), content, state: 'waiting', attempts: 0 };
}

/** Whether an item is unfinished, and no handler holds it. */
export function isWaiting({ state }: Item): boolean {
  return state === 'scheduled' || state === 'waiting' || state === 'retrying';
}

/** One durable queue: a table of its messages, and the order in which they are to be fetched. */
export class MemoryQueue<Kept extends Item = Item> extends MemoryKey implements Queue {
  /** The names of the handlers that have read it. */
  readonly handlers: Set<string> = new Set();
  paused = false;
  /** What its dead-letter handlers read, once there has been one. */
  letters: MemoryQueue | undefined;
  /** Set where this is the queue of a group. */
  stream: { readonly exists: boolean; readonly groupNames: string[] } | undefined;

  /** The table: every item that has not ended, by id. */
  readonly unfinished: MultiMap<Kept> = new MultiMap();
  /** The unfinished items of each lane that have become due. Only the first may be fetched. */
  protected readonly lanes: MultiMap<Kept> = new MultiMap();
  /** The items that were never fetched. Index 0 is a list's right end. */
  protected readonly unread: Kept[] = [];
  /** The items that were released or redriven, or are first in their lane, by rank. */
  protected readonly ready: Kept[] = [];
  /** The items whose backoff is over. */
  protected readonly retries: Kept[] = [];
  /** The dead letters by token, oldest first. */
  private readonly dead = new Map<
    string,
    { item: Kept; letter: StoredDeadLetter; serial: number }
  >();
  private lastRank = 0;
  private lastDeadSerial = 0;
  private oddShares = 0;

  /** Whether a fetch would find something, but for a pause or a limit. */
  get hasWork(): boolean {
    const { ready, retries, unread } = this;
    return ready.length + retries.length > 0 || unread.some((item) => this.mayStart(item));
  }

  /** Gives the id of the item. */
  add(item: Kept, place: number = this.unread.length): string {
    this.unfinished.add(item.id, item);
    this.unread.splice(place, 0, item);
    this.wake();
    return item.id;
  }

  /** Deletes those of the items that wait, and gives how many. */
  dropWaiting(items: readonly Kept[] = this.unfinished.values()): number {
    const waiting = items.filter(isWaiting);
    for (const item of waiting) this.drop(item);
    return waiting.length;
  }

  /** Gives up to `count` items: the ready, then new ones, with half of the count for retries. */
  fetch(count: number, { popFrom, laneOf, atMostOnce }: Reading): Kept[] {
    if (this.paused) return [];
    if (laneOf) {
      for (const item of this.unread.splice(0)) {
        item.lane = laneOf(item.content);
        item.rank = ++this.lastRank;
        this.admit(item);
      }
    }
    const items: Kept[] = [];
    const takeUpTo = (most: number, next: () => Kept | undefined): void => {
      for (let item; items.length < most && (item = next());) {
        this.start(item);
        if (atMostOnce) this.unfinished.delete(item.id, item);
        items.push(item);
      }
    };
    const due = this.retries.length;
    const share = 2 * due > count ? (count + (++this.oddShares % 2)) >> 1 : due;
    takeUpTo(count - share, () => this.ready.shift() ?? this.takeUnread(popFrom));
    takeUpTo(count, () => this.retries.shift());
    return items;
  }

  settle(item: Kept, outcome: Outcome): Settlement {
    this.wake();
    if ((outcome.type === 'release' || 'delay' in outcome) && this.isSuperseded(item)) {
      this.drop(item);
      return 'superseded';
    }
    if (outcome.type === 'ack' || 'error' in outcome) item.attempts++;
    if (outcome.type === 'release') this.makeReady(item);
    else if ('delay' in outcome) this.backOff(item, outcome.delay);
    else if (outcome.type === 'dead-letter') this.deadLetter(item, outcome.error, outcome.attempts);
    else this.end(item, outcome.type === 'ack' ? 'completed' : 'expired');
    return 'stored';
  }

  async stats(): Promise<QueueStats> {
    const items = this.unfinished.values();
    const count = (state: JobState): number => items.filter((item) => item.state === state).length;
    return {
      waiting: count('scheduled') + count('waiting'),
      active: count('active'),
      retrying: count('retrying'),
      dead: this.dead.size,
    };
  }

  async exists(): Promise<boolean> {
    return this.stream?.exists ?? this.isUsed;
  }

  async groups(): Promise<string[]> {
    return this.stream?.groupNames ?? [];
  }

  async countDead(): Promise<DeadCount> {
    return { count: this.dead.size, upTo: this.lastDeadSerial };
  }

  async deadTokens(offset: number, limit: number, upTo: number = Infinity): Promise<string[]> {
    return [...this.dead.keys()]
      .filter((token) => this.dead.get(token)!.serial <= upTo)
      .slice(offset, offset + limit);
  }

  async findDead(ids: readonly string[]): Promise<string[][]> {
    return ids.map((id) => this.deadNamed(id));
  }

  async readDead(tokens: readonly string[]): Promise<StoredDeadLetter[]> {
    return tokens.flatMap((token) => {
      const { letter } = this.dead.get(token) ?? {};
      return letter && this.deadNamed(letter.id).length > 1
        ? { ...letter, id: qualifiedId(letter.id, token) }
        : (letter ?? []);
    });
  }

  async clearDead(
    action: 'redrive' | 'purge',
    tokens: readonly string[],
    upTo: number,
  ): Promise<number> {
    const cleared = [...new Set(tokens)]
      .flatMap((token) => this.dead.get(token) ?? [])
      .filter(({ serial }) => serial <= upTo);
    for (const { item } of cleared) {
      this.dead.delete(item.token);
      if (action === 'redrive') this.redrive(item);
      else this.drop(item);
    }
    return cleared.length;
  }

  /** Deletes the oldest dead letters, as far as they are past a retention. Gives how many. */
  discardDead({ maxAge = Infinity, maxLength = Infinity }): number {
    const before = this.dead.size;
    for (const [token, { item, letter }] of this.dead) {
      const isPast =
        this.dead.size > maxLength || this.clock.now() - letter.failedAt.getTime() >= maxAge;
      if (isPast && this.dead.delete(token)) this.drop(item);
    }
    return before - this.dead.size;
  }

  async clear(onStep: (count: number) => void): Promise<void> {
    const count = this.dropWaiting() + this.delayedSends.size;
    this.cancelDelayedSends();
    if (count > 0) onStep(count);
  }

  /** Makes it as new. What a handler holds can still be settled. */
  reset(): void {
    this.dropWaiting();
    this.cancelDelayedSends();
    this.discardDead({ maxLength: 0 });
    this.letters?.reset();
    this.paused = false;
    this.isUsed = this.readers.size > 0;
  }

  /** Copies of its dead letters, those so far and all to come. */
  letterQueue(): MemoryQueue {
    if (this.letters) return this.letters;
    this.letters = new MemoryQueue(this.name, this.clock);
    for (const { letter } of this.dead.values()) this.forward(letter);
    return this.letters;
  }

  async setPaused(paused: boolean): Promise<boolean> {
    const wasPaused = this.paused;
    this.paused = paused;
    this.wake();
    return wasPaused;
  }

  /** Lets an item that is due wait for a handler, behind any others of its lane. */
  protected admit(item: Kept): void {
    item.state = 'waiting';
    if (item.lane === undefined || this.lanes.add(item.lane, item) === 1) this.enqueue(item);
  }

  /** Puts an item that no other holds back where a fetch finds it. */
  protected enqueue(item: Kept): void {
    this.makeReady(item);
  }

  /** Takes an item from wherever it waits. */
  protected unqueue(item: Kept): void {
    item.cancelTimer?.();
    for (const items of [this.unread, this.ready, this.retries]) removeFrom(items, item);
  }

  /** Whether an unread item may be fetched now. */
  protected mayStart(_: Kept): boolean {
    return true;
  }

  protected takeUnread(popFrom: Reading['popFrom']): Kept | undefined {
    const at = this.unread[popFrom === 'left' ? 'findLastIndex' : 'findIndex']((item) =>
      this.mayStart(item),
    );
    return at < 0 ? undefined : this.unread.splice(at, 1)[0];
  }

  protected start(item: Kept): void {
    item.state = 'active';
    item.rank ??= ++this.lastRank;
  }

  /** Whether a newer message runs in place of any further attempt of this one. */
  protected isSuperseded(_: Kept): boolean {
    return false;
  }

  protected end(item: Kept, state: JobState): void {
    this.remove(item);
    item.state = state;
  }

  /** Deletes an item for good, in whatever state it is. */
  protected drop(item: Kept): void {
    this.remove(item);
  }

  protected redrive(item: Kept): void {
    item.attempts = 0;
    item.isRedriven = true;
    this.unfinished.add(item.id, item);
    this.admit(item);
  }

  /** Takes an item out of the table, and lets the next of its lane run. */
  private remove(item: Kept): void {
    if (isWaiting(item)) this.unqueue(item);
    this.unfinished.delete(item.id, item);
    if (item.lane === undefined) return;
    const [first, next] = this.lanes.get(item.lane);
    this.lanes.delete(item.lane, item);
    if (first === item && next) this.enqueue(next);
  }

  private makeReady(item: Kept): void {
    item.state = 'waiting';
    this.ready.splice(this.ready.findLastIndex((other) => other.rank! < item.rank!) + 1, 0, item);
    this.wake();
  }

  private backOff(item: Kept, delay: number): void {
    item.state = 'retrying';
    item.retryAt = this.clock.now() + delay;
    item.cancelTimer = this.clock.at(item.retryAt, () => {
      this.retries.push(item);
      this.wake();
    });
  }

  private deadLetter(item: Kept, thrown: Error, attempts: number): void {
    const { id, token, content } = item;
    const { message: error, stack } = errorForStorage(thrown);
    const letter = { id, content, error, stack, attempts, failedAt: new Date(this.clock.now()) };
    this.end(item, 'dead');
    this.dead.set(token, { item, letter, serial: ++this.lastDeadSerial });
    this.forward(letter);
  }

  private forward(letter: StoredDeadLetter): void {
    this.letters?.add({ letter, ...newItem(letter.id, letter.content) });
  }

  private deadNamed(name: string): string[] {
    const items = Array.from(this.dead.values(), ({ item }) => item);
    return items
      .filter(({ id, token }) => name === id || name === qualifiedId(id, token))
      .map(({ token }) => token);
  }
}
