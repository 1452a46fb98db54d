import { randomUUID } from 'node:crypto';
import type { Delivery, Outcome, Settlement } from '../consumer/source.js';
import { qualifiedId } from '../delayed/dead-names.js';
import {
  ambiguousId,
  type DeadCount,
  type Queue,
  type QueueStats,
  type StoredDeadLetter,
} from '../durable/queue.js';
import { errorForStorage } from '../message/error-text.js';
import type { Content } from '../message/message.js';
import type { MovableClock } from './movable-clock.js';
import { Watchers } from './watchers.js';

/** One message of a queue, from its arrival to its end. */
export interface Item extends Delivery {
  attempt: number;
  isRedriven?: boolean;
  /** Its place in the order of first taking, which it keeps when it is handed back. */
  rank?: number;
  lane?: string;
}

/** How one handler takes from a queue. */
export interface Reading {
  readonly popFrom: 'left' | 'right' | undefined;
  /** Set for an ordered group. */
  readonly laneOf: ((content: Content) => string) | undefined;
  /** `false` where a message is the queue's concern no longer once it is taken. */
  readonly isHeld: boolean;
}

/** The ledger of one list, delayed set or group. An unfinished item is in exactly one state. */
export class MemoryQueue implements Queue {
  readonly watchers: Watchers;
  /** The names of the handlers that have read it. */
  readonly handlers: Set<string> = new Set();
  paused = false;
  /** Whether a send or a handler has reached it. */
  isUsed = false;

  /** Never taken. Index 0 is a list's right end. */
  protected unread: Item[] = [];
  /** Handed back, redriven, or at the head of its lane. By rank. */
  protected ready: Item[] = [];
  protected readonly held: Set<Item> = new Set();
  /** Each with the function that cancels its timer. */
  protected readonly backingOff: Map<Item, () => void> = new Map();
  /** Their backoff is over. */
  protected due: Item[] = [];
  private readonly dead = new Map<Item, StoredDeadLetter & { serial: number }>();
  /** The unfinished items of each ordering key. Only the first is in any of the states above. */
  private readonly lanes = new Map<string, Item[]>();
  private lastRank = 0;
  private deaths = 0;
  private turn = 0;

  constructor(
    readonly name: string,
    protected readonly clock: MovableClock,
    private readonly stream?: { readonly exists: boolean; readonly groupNames: string[] },
  ) {
    this.watchers = new Watchers(clock);
  }

  get hasWork(): boolean {
    return (
      !this.paused &&
      (this.ready.length + this.due.length > 0 || this.unread.some((item) => this.mayStart(item)))
    );
  }

  add(id: string, content: Content, pushTo: 'left' | 'right' = 'left'): void {
    const item = { id, token: randomUUID(), source: this.name, content, attempt: 1 };
    this.unread[pushTo === 'left' ? 'push' : 'unshift'](item);
    this.watchers.wake();
  }

  /** Forgets the unread items that match. Gives whether there were any. */
  dropUnread(matches: (item: Item) => boolean): boolean {
    const before = this.unread.length;
    this.unread = this.unread.filter((item) => !matches(item));
    return this.unread.length < before;
  }

  /** Gives up to `count` items: the ready, then new ones, with half of the count for retries. */
  take(count: number, { popFrom, laneOf, isHeld }: Reading): Item[] {
    if (this.paused) return [];
    if (laneOf) for (const item of this.unread.splice(0)) this.enter(item, laneOf(item.content));
    const share = 2 * this.due.length > count ? (count + (++this.turn % 2)) >> 1 : this.due.length;
    const items = this.ready.splice(0, count - share);
    while (items.length < count - share) {
      const at = this.unread[popFrom === 'left' ? 'findLastIndex' : 'findIndex']((item) =>
        this.mayStart(item, items),
      );
      if (at < 0) break;
      items.push(...this.unread.splice(at, 1));
    }
    items.push(...this.due.splice(0, count - items.length));
    for (const item of items) {
      item.rank ??= ++this.lastRank;
      if (isHeld) this.held.add(item);
    }
    return items;
  }

  settle(item: Item, outcome: Outcome): Settlement {
    this.held.delete(item);
    if (outcome.type === 'retry') item.attempt++;
    if (outcome.type === 'dead-letter') this.bury(item, outcome.error, outcome.attempts);
    if (outcome.type === 'hand-back') this.makeReady(item);
    else if ('delay' in outcome) this.backOff(item, outcome.delay);
    else this.leaveLane(item);
    return 'stored';
  }

  stats(): Promise<QueueStats> {
    let waiting = this.unread.length + this.ready.length;
    for (const lane of this.lanes.values()) waiting += lane.length - 1;
    const retrying = this.backingOff.size + this.due.length;
    return Promise.resolve({ waiting, active: this.held.size, retrying, dead: this.dead.size });
  }

  exists(): Promise<boolean> {
    return Promise.resolve(this.stream?.exists ?? this.isUsed);
  }

  groups(): Promise<string[]> {
    return Promise.resolve(this.stream?.groupNames ?? []);
  }

  countDead(): Promise<DeadCount> {
    return Promise.resolve({ count: this.dead.size, upTo: this.deaths });
  }

  deadLetters(offset: number, limit: number): Promise<StoredDeadLetter[]> {
    const page = [...this.dead.keys()].slice(offset, offset + limit);
    return Promise.resolve(page.map((item) => this.letterOf(item)));
  }

  findDead(ids: readonly string[]): Promise<StoredDeadLetter[]> {
    const items = new Set(ids.flatMap((id) => this.deadNamed(id)));
    return Promise.resolve([...items].map((item) => this.letterOf(item)));
  }

  async clearDead(
    action: 'redrive' | 'purge',
    ids: readonly string[] | undefined,
    upTo: number,
    progress: (count: number) => void,
  ): Promise<void> {
    const shared = ids?.find((id) => this.deadNamed(id).length > 1);
    if (shared !== undefined) throw ambiguousId(shared);
    const named = ids ? new Set(ids.flatMap((id) => this.deadNamed(id))) : this.dead.keys();
    const items = [...named].filter((item) => this.dead.get(item)!.serial <= upTo);
    for (const item of items) {
      this.dead.delete(item);
      if (action === 'redrive') this.enter({ ...item, attempt: 1, isRedriven: true }, item.lane);
    }
    if (items.length > 0) progress(items.length);
  }

  setPaused(paused: boolean): Promise<void> {
    this.paused = paused;
    this.watchers.wake();
    return Promise.resolve();
  }

  /** Whether an unread item may be taken now, beside those of the same take. */
  protected mayStart(_item: Item, _beside: Item[] = []): boolean {
    return true;
  }

  private deadNamed(id: string): Item[] {
    const isNamed = (item: Item): boolean =>
      id === item.id || id === qualifiedId(item.id, item.token);
    return [...this.dead.keys()].filter(isNamed);
  }

  private letterOf(item: Item): StoredDeadLetter {
    const { serial: _, ...letter } = this.dead.get(item)!;
    const isShared = this.deadNamed(item.id).length > 1;
    return isShared ? { ...letter, id: qualifiedId(item.id, item.token) } : letter;
  }

  private backOff(item: Item, delay: number): void {
    const cancel = this.clock.after(delay, () => {
      this.backingOff.delete(item);
      this.due.push(item);
      this.watchers.wake();
    });
    this.backingOff.set(item, cancel);
  }

  private bury(item: Item, error: Error, attempts: number): void {
    const { message, stack } = errorForStorage(error);
    const { id, content } = item;
    const failedAt = new Date(this.clock.now());
    this.dead.set(item, {
      id,
      content,
      error: message,
      stack,
      attempts,
      failedAt,
      serial: ++this.deaths,
    });
  }

  private makeReady(item: Item): void {
    const place = this.ready.findLastIndex((other) => other.rank! < item.rank!) + 1;
    this.ready.splice(place, 0, item);
    this.watchers.wake();
  }

  /** Readies an item, unless others are ahead of it in its lane. */
  private enter(item: Item, lane: string | undefined): void {
    item.rank ??= ++this.lastRank;
    item.lane = lane;
    if (lane === undefined) return this.makeReady(item);
    const line = this.lanes.get(lane) ?? [];
    this.lanes.set(lane, line);
    if (line.push(item) === 1) this.makeReady(item);
  }

  private leaveLane({ lane }: Item): void {
    if (lane === undefined) return;
    const line = this.lanes.get(lane)!;
    line.shift();
    if (line[0]) this.makeReady(line[0]);
    else this.lanes.delete(lane);
  }
}
