import { randomUUID } from 'node:crypto';
import type { Outcome, Settlement } from '../../engine/consumer/source.js';
import { qualifiedId } from '../../engine/ledger/dead-names.js';
import type { DeadCount, Queue, QueueStats } from '../../engine/ledger/queue.js';
import { errorForStorage } from '../../message/error-text.js';
import type { Content } from '../../message/message.js';
import type { StoredDeadLetter } from '../../message/stored-message.js';
import type { JobDelivery } from '../../queues/job/job-context.js';
import type { MovableClock } from './movable-clock.js';
import { WakeSignal } from './wake-signal.js';

/** One message of a queue, from its arrival to its end. */
export interface Item extends JobDelivery {
  attempt: number;
  progress?: string;
  letter?: StoredDeadLetter;
  /** Its place in the order of first fetching, which it keeps when it is released. */
  rank?: number;
  lane?: string;
  dueAt?: number;
}

/** How one handler fetches from a queue. */
export interface Reading {
  readonly popFrom: 'left' | 'right' | undefined;
  /** Set for an ordered group. */
  readonly laneOf: ((content: Content) => string) | undefined;
  /** `false` where the queue forgets a message as soon as it is fetched. */
  readonly isHeld: boolean;
}

/** The ledger of one durable queue. An unfinished item is in exactly one state. */
export class MemoryQueue implements Queue {
  readonly signal: WakeSignal;
  /** The names of the handlers that have read it. */
  readonly handlers: Set<string> = new Set();
  paused = false;
  /** Whether a send or a handler has reached it. */
  isUsed = false;
  /** The handlers that read it now. */
  readers = 0;
  /** For each delayed send, the function that cancels its timer. */
  readonly delayedSends: Set<() => void> = new Set();

  /** The items that were never fetched. Index 0 is a list's right end. */
  protected unread: Item[] = [];
  protected readonly held: Set<Item> = new Set();
  /** The items that were released or redriven, or are at the head of a lane, by rank. */
  private ready: Item[] = [];
  /** The items that wait for a retry, each with the function that cancels its timer. */
  private readonly backingOff = new Map<Item, () => void>();
  /** The items whose backoff is over. */
  private due: Item[] = [];
  /** The dead letters by token, oldest first. */
  private readonly dead = new Map<
    string,
    { item: Item; letter: StoredDeadLetter; serial: number }
  >();
  /** The unfinished items of each ordering key. Only the first is in any of the states above. */
  private readonly lanes = new Map<string, Item[]>();
  /** What its dead-letter handlers read, once there has been one. */
  letters: MemoryQueue | undefined;
  private lastRank = 0;
  private lastDeadSerial = 0;
  private oddShares = 0;

  constructor(
    readonly name: string,
    readonly clock: MovableClock,
    private readonly stream?: { readonly exists: boolean; readonly groupNames: string[] },
  ) {
    this.signal = new WakeSignal(clock);
  }

  get hasWork(): boolean {
    return (
      !this.paused &&
      (this.ready.length + this.due.length > 0 || this.unread.some((item) => this.mayStart(item)))
    );
  }

  add(id: string, content: Content, place: number = this.unread.length): Item {
    const item = { id, token: randomUUID(), source: this.name, content, attempt: 1 };
    this.unread.splice(place, 0, item);
    this.signal.wake();
    return item;
  }

  /** Forgets the items that match and that no handler holds. Gives whether there were any. */
  dropWaiting(matches: (item: Item) => boolean): boolean {
    const dropped = new Set(
      [...this.unread, ...this.ready, ...this.due, ...this.backingOff.keys()].filter(matches),
    );
    for (const state of ['unread', 'ready', 'due'] as const)
      this[state] = this[state].filter((item) => !dropped.has(item));
    for (const item of dropped) {
      this.backingOff.get(item)?.();
      this.backingOff.delete(item);
    }
    return dropped.size > 0;
  }

  /** Gives up to `count` items: the ready, then new ones, with half of the count for retries. */
  fetch(count: number, { popFrom, laneOf, isHeld }: Reading): Item[] {
    if (this.paused) return [];
    if (laneOf) for (const item of this.unread.splice(0)) this.enter(item, laneOf(item.content));
    const items: Item[] = [];
    this.ready = this.ready.filter((item) => !this.readmit(item));
    this.due = this.due.filter((item) => !this.readmit(item));
    const hold = (item: Item): void => {
      item.rank ??= ++this.lastRank;
      if (isHeld) this.held.add(item);
      items.push(item);
    };
    const share =
      2 * this.due.length > count ? (count + (++this.oddShares % 2)) >> 1 : this.due.length;
    this.ready.splice(0, count - share).forEach(hold);
    for (let item; items.length < count - share && (item = this.takeUnread(popFrom));) hold(item);
    this.due.splice(0, count - items.length).forEach(hold);
    return items;
  }

  settle(item: Item, outcome: Outcome): Settlement {
    this.held.delete(item);
    if (outcome.type === 'retry') item.attempt++;
    if (outcome.type === 'dead-letter') this.deadLetter(item, outcome.error, outcome.attempts);
    if (outcome.type === 'release') this.makeReady(item);
    else if ('delay' in outcome) this.backOff(item, outcome.delay);
    else this.leaveLane(item);
    return 'stored';
  }

  async stats(): Promise<QueueStats> {
    let waiting = this.unread.length + this.ready.length;
    for (const lane of this.lanes.values()) waiting += lane.length - 1;
    return {
      waiting,
      active: this.held.size,
      retrying: this.backingOff.size + this.due.length,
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
      if (action === 'redrive') this.redrive({ ...item, attempt: 1, isRedriven: true });
      else this.forgetDead(item);
    }
    return cleared.length;
  }

  /** Deletes the oldest dead letters, as far as they are past a retention. Gives how many. */
  discardDead({ maxAge = Infinity, maxLength = Infinity }): number {
    const before = this.dead.size;
    for (const [token, { item, letter }] of this.dead) {
      const isPast =
        this.dead.size > maxLength || this.clock.now() - letter.failedAt.getTime() >= maxAge;
      if (isPast && this.dead.delete(token)) this.forgetDead(item);
    }
    return before - this.dead.size;
  }

  async clear(onStep: (count: number) => void): Promise<void> {
    const { waiting, retrying } = await this.stats();
    const count = waiting + retrying + this.delayedSends.size;
    this.dropAllWaiting();
    if (count > 0) onStep(count);
  }

  /** Makes it as new. What a handler holds can still be settled. */
  reset(): void {
    this.dropAllWaiting();
    this.discardDead({ maxLength: 0 });
    this.letters?.reset();
    this.paused = false;
    this.isUsed = this.readers > 0;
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
    this.signal.wake();
    return wasPaused;
  }

  /** Whether an unread item may be fetched now. */
  protected mayStart(_: Item): boolean {
    return true;
  }

  protected takeUnread(popFrom: Reading['popFrom']): Item | undefined {
    const at = this.unread[popFrom === 'left' ? 'findLastIndex' : 'findIndex']((item) =>
      this.mayStart(item),
    );
    return at < 0 ? undefined : this.unread.splice(at, 1)[0];
  }

  /** Offers an item that is due again to the subclass. Gives whether that has kept it. */
  protected readmit(_: Item): boolean {
    return false;
  }

  protected dropAllWaiting(): void {
    this.dropWaiting(() => true);
    for (const cancel of this.delayedSends) cancel();
    this.delayedSends.clear();
    for (const [lane, [head]] of this.lanes) {
      if (this.held.has(head!)) this.lanes.set(lane, [head!]);
      else this.lanes.delete(lane);
    }
  }

  protected redrive(item: Item): void {
    this.enter(item, item.lane);
  }

  protected forgetDead(_: Item): void {}

  private deadNamed(name: string): string[] {
    const items = Array.from(this.dead.values(), ({ item }) => item);
    return items
      .filter(({ id, token }) => name === id || name === qualifiedId(id, token))
      .map(({ token }) => token);
  }

  private backOff(item: Item, delay: number): void {
    const cancel = this.clock.after(delay, () => {
      this.backingOff.delete(item);
      this.due.push(item);
      this.signal.wake();
    });
    this.backingOff.set(item, cancel);
  }

  private deadLetter(item: Item, thrown: Error, attempts: number): void {
    const { message: error, stack } = errorForStorage(thrown);
    const letter = {
      id: item.id,
      content: item.content,
      error,
      stack,
      attempts,
      failedAt: new Date(this.clock.now()),
    };
    this.dead.set(item.token, { item, letter, serial: ++this.lastDeadSerial });
    this.forward(letter);
  }

  private forward(letter: StoredDeadLetter): void {
    if (this.letters) this.letters.add(letter.id, letter.content).letter = letter;
  }

  private makeReady(item: Item): void {
    this.ready.splice(this.ready.findLastIndex((other) => other.rank! < item.rank!) + 1, 0, item);
    this.signal.wake();
  }

  /** Readies an item, unless others are ahead of it in its lane. */
  private enter(item: Item, lane: string | undefined): void {
    item.rank ??= ++this.lastRank;
    item.lane = lane;
    if (lane === undefined) return this.makeReady(item);
    if (!this.lanes.has(lane)) this.lanes.set(lane, []);
    if (this.lanes.get(lane)!.push(item) === 1) this.makeReady(item);
  }

  private leaveLane({ lane }: Item): void {
    if (lane === undefined) return;
    const items = this.lanes.get(lane)!;
    items.shift();
    if (items[0]) this.makeReady(items[0]);
    else this.lanes.delete(lane);
  }
}
