import type { Clock } from '../../support/clock.js';
import { Fifo } from '../../support/fifo.js';
import { setTimeout, clearTimeout } from '../../support/real-time.js';
import { InFlight } from './in-flight.js';
import type { Delivery, Source } from './source.js';

/** Keeps one script call short, and within what Lua can unpack and what a token can number. */
const MOST_PER_FETCH = 1_000;

/**
 * Feeds share out the room, so that they fetch side by side. A share too small would waste a round trip, so a feed may ask for
 * twice what its last fetch brought, within this range.
 */
const WORTHWHILE_FETCH = { min: 8, max: 50 };

/** Each fetch has a byte budget of its own, so none starts beside others that are likely to bring this much. */
const MOST_BYTES_ON_THE_WAY = 512 * 1024;

/** With this much waiting to start, nothing more is fetched. */
const MOST_BYTES = 8 * 1024 * 1024;

/** After this long, a fetch stops holding back the others: its Cluster node may be down. */
const RESERVATION = 250;

interface Feed {
  readonly source: Source;
  readonly messages: Fifo<InFlight>;
  bytes: number;
  /** The size of the fetch in flight. */
  requested: number;
  /** How much of the free capacity that fetch keeps from the other feeds. */
  reserved: number;
  /** The size of a fetch that is worth its round trip. */
  worthwhile: number;
}

/** With a free slot, any fetch is worth its round trip. Otherwise only a large one is. */
function isWorthFetching(held: number, free: number, ahead: number): boolean {
  return held < free || free + ahead - held >= Math.max(ahead >> 1, 1);
}

function canFetch({ source, requested }: Feed): boolean {
  return requested === 0 && source.ready;
}

function mayHaveMore({ source, requested, reserved }: Feed): boolean {
  return (requested > 0 ? reserved > 0 : source.ready) && !source.fault;
}

/** Holds the messages that are fetched but not started, and decides which source is next. */
export class Intake {
  /** Waiting to run isolated, fewest isolated crashes first. They do not count against what is fetched. */
  suspects: InFlight[] = [];
  /** How many messages wait to start, without the suspects. */
  size = 0;
  private readonly feeds: Feed[];
  /** The sums of those of the feeds, since there can be hundreds. */
  private bytes = 0;
  private reserved = 0;
  /** The size that a message is expected to have. It rises at once, and falls by halves. */
  private likelySize = MOST_BYTES_ON_THE_WAY;
  private nextToFill = 0;
  private nextToStart = 0;

  /** @param byPriority Whether earlier sources go first; otherwise they go round-robin. */
  constructor(
    sources: readonly Source[],
    private readonly byPriority: boolean,
    private readonly clock: Clock,
    private readonly onChange: () => void,
  ) {
    this.feeds = sources.map((source) => ({
      source,
      messages: new Fifo(),
      bytes: 0,
      requested: 0,
      reserved: 0,
      worthwhile: WORTHWHILE_FETCH.max,
    }));
  }

  get isFull(): boolean {
    return this.bytes >= MOST_BYTES;
  }

  get isFetching(): boolean {
    return this.feeds.some((feed) => feed.requested > 0);
  }

  get canFetch(): boolean {
    return !this.isFull && this.feeds.some(canFetch);
  }

  /** Whether more messages are on their way, or can be fetched at once. */
  get mayGrow(): boolean {
    return this.feeds.some(mayHaveMore);
  }

  /** When the message that has waited longest was fetched. */
  get oldest(): number {
    return Math.min(...this.feeds.map((feed) => feed.messages.first?.fetchedAt ?? Infinity));
  }

  /** Fetches a message for each of `free` places, and `ahead` more. */
  fill(free: number, ahead: number): void {
    if (this.byPriority || this.feeds.length === 1) this.fillByPriority(free, ahead);
    else this.fillRoundRobin(free, ahead);
  }

  /** The message to start next. Unless `mustStartNow`, none while a more urgent one may be on its way. */
  next(mustStartNow: boolean): InFlight | undefined {
    const { feeds, byPriority } = this;
    for (let i = 0; i < feeds.length; i++) {
      const feed = feeds[byPriority ? i : this.nextToStart++ % feeds.length]!;
      const message = this.dequeue(feed);
      if (message) return message;
      if (byPriority && mayHaveMore(feed) && !mustStartNow) return undefined;
    }
    return undefined;
  }

  /** Takes over what the sources have buffered themselves, so that a drain runs it too. */
  collect(): void {
    for (const feed of this.feeds) this.add(feed, feed.source.drainBuffer?.() ?? []);
  }

  /** Removes and gives the held messages that match. */
  remove(matches: (message: InFlight) => boolean): InFlight[] {
    const removed = this.suspects.filter(matches);
    this.suspects = this.suspects.filter((suspect) => !matches(suspect));
    for (const feed of this.feeds) {
      for (let left = feed.messages.length; left > 0; left--) {
        const message = this.dequeue(feed)!;
        if (matches(message)) removed.push(message);
        else this.enqueue(feed, message);
      }
    }
    return removed;
  }

  /** A source counts only messages of its priority or higher, so a prefetched backlog cannot starve it. */
  private fillByPriority(free: number, ahead: number): void {
    let held = 0;
    let bytes = 0;
    for (const feed of this.feeds) {
      held += feed.messages.length;
      bytes += feed.bytes;
      if (bytes >= MOST_BYTES || !isWorthFetching(held, free, ahead)) return;
      if (canFetch(feed)) void this.fetch(feed, Math.min(free + ahead - held, MOST_PER_FETCH));
      held += feed.reserved;
    }
  }

  private fillRoundRobin(free: number, ahead: number): void {
    const { feeds, nextToFill } = this;
    if (this.isFull || !isWorthFetching(this.size + this.reserved, free, ahead)) return;
    let room = free + ahead - this.size - this.reserved;
    const share = Math.ceil(room / feeds.filter(canFetch).length);
    for (let i = 0; i < feeds.length && room > 0; i++) {
      if (this.reserved * this.likelySize >= MOST_BYTES_ON_THE_WAY) return;
      const index = (nextToFill + i) % feeds.length;
      const feed = feeds[index]!;
      if (!canFetch(feed)) continue;
      this.nextToFill = index + 1;
      void this.fetch(feed, Math.min(Math.max(share, feed.worthwhile), room, MOST_PER_FETCH));
      room -= feed.reserved;
    }
  }

  private async fetch(feed: Feed, count: number): Promise<void> {
    feed.requested = count;
    this.reserve(feed, count);
    const endReservation = (): void => {
      this.reserve(feed, 0);
      this.onChange();
    };
    const timer =
      this.feeds.length > 1 ? setTimeout(endReservation, RESERVATION).unref() : undefined;
    const deliveries = await feed.source.fetch(count);
    clearTimeout(timer);
    feed.requested = 0;
    feed.worthwhile = Math.min(
      Math.max(2 * deliveries.length, WORTHWHILE_FETCH.min),
      WORTHWHILE_FETCH.max,
    );
    this.reserve(feed, 0);
    const { bytes } = this;
    this.add(feed, deliveries);
    // Redis may have closed the connection because the replies were too large together.
    if (feed.source.fault) this.likelySize = MOST_BYTES_ON_THE_WAY;
    else if (deliveries.length > 0)
      this.likelySize = Math.max((this.bytes - bytes) / deliveries.length, this.likelySize / 2);
    this.onChange();
  }

  private add(feed: Feed, deliveries: Delivery[]): void {
    const now = this.clock.now();
    const { suspects } = this;
    const before = suspects.length;
    for (const delivery of deliveries) {
      const message = new InFlight(delivery, feed.source, now);
      if (message.isSuspect) suspects.push(message);
      else this.enqueue(feed, message);
    }
    if (suspects.length > before)
      suspects.sort((a, b) => a.delivery.crash!.whileIsolated - b.delivery.crash!.whileIsolated);
  }

  private enqueue(feed: Feed, message: InFlight): void {
    this.size++;
    this.bytes += message.size;
    feed.bytes += message.size;
    feed.messages.push(message);
  }

  private dequeue(feed: Feed): InFlight | undefined {
    const message = feed.messages.shift();
    if (!message) return undefined;
    this.size--;
    this.bytes -= message.size;
    feed.bytes -= message.size;
    return message;
  }

  private reserve(feed: Feed, count: number): void {
    this.reserved += count - feed.reserved;
    feed.reserved = count;
  }
}
