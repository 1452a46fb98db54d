import type { Clock } from '../../support/clock.js';
import { Fifo } from '../../support/fifo.js';
import { setTimeout, clearTimeout } from '../../support/real-time.js';
import { InFlight } from './in-flight.js';
import type { Delivery, Source } from './source.js';

/** Keeps one script call short, and within what Lua can unpack and what a token can number. */
const MOST_PER_FETCH = 1_000;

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
}

function mayHaveMore({ source, requested, reserved }: Feed): boolean {
  return (requested > 0 ? reserved > 0 : source.ready) && !source.fault;
}

/** Holds the messages that are fetched but not started, and decides which source is next. */
export class Intake {
  /** Waiting to run isolated, fewest isolated crashes first. They do not count against what is fetched. */
  suspects: InFlight[] = [];
  private readonly feeds: Feed[];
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
    }));
  }

  get size(): number {
    let size = 0;
    for (const feed of this.feeds) size += feed.messages.length;
    return size;
  }

  get isFull(): boolean {
    return this.feeds.reduce((bytes, feed) => bytes + feed.bytes, 0) >= MOST_BYTES;
  }

  get isFetching(): boolean {
    return this.feeds.some((feed) => feed.requested > 0);
  }

  get canFetch(): boolean {
    return !this.isFull && this.feeds.some((feed) => feed.requested === 0 && feed.source.ready);
  }

  /** Whether more messages are on their way, or can be fetched at once. */
  get mayGrow(): boolean {
    return this.feeds.some(mayHaveMore);
  }

  /** When the message that has waited longest was fetched. */
  get oldest(): number {
    return Math.min(...this.feeds.map((feed) => feed.messages.first?.fetchedAt ?? Infinity));
  }

  /** Fetches from the sources until `target` messages are held, in steps of at least `step`. */
  fill(target: number, step: number): void {
    const { feeds, byPriority } = this;
    // A source counts only messages of its priority or higher, so a prefetched backlog cannot starve it.
    let held = 0;
    let bytes = 0;
    const count = (feed: Feed): void => {
      held += feed.messages.length + feed.reserved;
      bytes += feed.bytes;
    };
    if (!byPriority) feeds.forEach(count);
    const first = byPriority ? 0 : this.nextToFill;
    for (let i = 0; i < feeds.length; i++) {
      const index = (first + i) % feeds.length;
      const feed = feeds[index]!;
      if (byPriority) count(feed);
      if (target - held < step || bytes >= MOST_BYTES) return;
      if (feed.requested > 0 || !feed.source.ready) continue;
      this.nextToFill = index + 1;
      void this.fetch(feed, Math.min(target - held, MOST_PER_FETCH));
      held += feed.reserved;
    }
  }

  /** The message to start next. Unless `mustStartNow`, none while a more urgent one may be on its way. */
  next(mustStartNow: boolean): InFlight | undefined {
    const { feeds, byPriority } = this;
    for (let i = 0; i < feeds.length; i++) {
      const feed = feeds[byPriority ? i : this.nextToStart++ % feeds.length]!;
      const message = feed.messages.shift();
      feed.bytes -= message?.size ?? 0;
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
      feed.bytes = 0;
      for (const message of feed.messages.take()) {
        if (matches(message)) removed.push(message);
        else this.enqueue(feed, message);
      }
    }
    return removed;
  }

  private async fetch(feed: Feed, count: number): Promise<void> {
    feed.requested = feed.reserved = count;
    const endReservation = (): void => {
      feed.reserved = 0;
      this.onChange();
    };
    const timer =
      this.feeds.length > 1 ? setTimeout(endReservation, RESERVATION).unref() : undefined;
    const deliveries = await feed.source.fetch(count);
    clearTimeout(timer);
    feed.requested = feed.reserved = 0;
    this.add(feed, deliveries);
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
    feed.bytes += message.size;
    feed.messages.push(message);
  }
}
