import type { Clock } from '../../support/clock.js';
import { Fifo } from '../../support/fifo.js';
import { setTimeout, clearTimeout } from '../../support/real-time.js';
import { InFlight } from './in-flight.js';
import type { Prefetch } from './prefetch.js';
import type { Delivery, Source } from './source.js';

/** Keeps one script call short, and within what Lua can unpack and what a token can number. */
const MOST_PER_FETCH = 1_000;

/** After this long, a fetch stops holding back the others: its Cluster node may be down. */
const RESERVATION = 250;

interface Feed {
  readonly source: Source;
  readonly messages: Fifo<InFlight>;
  /** The size of the fetch in flight. */
  requested: number;
  /** How much of the free capacity that fetch keeps from the other feeds. */
  reserved: number;
}

/** Holds the messages that are fetched but not started, and decides which source is next. */
export class Intake {
  private readonly feeds: Feed[];
  private nextToFill = 0;
  private nextToStart = 0;

  /** @param byPriority Whether earlier sources go first; otherwise they take turns. */
  constructor(
    sources: readonly Source[],
    private readonly byPriority: boolean,
    private readonly prefetch: Prefetch,
    private readonly clock: Clock,
    private readonly onChange: () => void,
  ) {
    this.feeds = sources.map((source) => ({
      source,
      messages: new Fifo(),
      requested: 0,
      reserved: 0,
    }));
  }

  get size(): number {
    let size = 0;
    for (const feed of this.feeds) size += feed.messages.length;
    return size;
  }

  get isFetching(): boolean {
    return this.feeds.some((feed) => feed.requested > 0);
  }

  /** When the message that has waited longest was fetched. */
  get oldest(): number {
    return Math.min(...this.feeds.map((feed) => feed.messages.first?.fetchedAt ?? Infinity));
  }

  /** Fetches from the sources until `target` messages are held, in steps of at least `step`. */
  fill(target: number, step: number): void {
    const { feeds, byPriority } = this;
    // An urgent source counts only what is as urgent, so a prefetched backlog cannot shut it out.
    let held = 0;
    if (!byPriority) for (const feed of feeds) held += feed.messages.length + feed.reserved;
    const first = byPriority ? 0 : this.nextToFill;
    for (let i = 0; i < feeds.length; i++) {
      const index = (first + i) % feeds.length;
      const feed = feeds[index]!;
      if (byPriority) held += feed.messages.length + feed.reserved;
      if (target - held < step) return;
      if (feed.requested > 0 || !feed.source.ready) continue;
      this.nextToFill = index + 1;
      void this.fetch(feed, Math.min(target - held, MOST_PER_FETCH));
      held += feed.reserved;
    }
  }

  /** The message to start next. Unless `isHurried`, none while a more urgent one may be on its way. */
  next(isHurried: boolean): InFlight | undefined {
    const { feeds, byPriority } = this;
    for (let i = 0; i < feeds.length; i++) {
      const feed = feeds[byPriority ? i : this.nextToStart++ % feeds.length]!;
      const message = feed.messages.shift();
      if (message) return message;
      const mayHaveMore = feed.requested > 0 ? feed.reserved > 0 : feed.source.ready;
      if (byPriority && mayHaveMore && !feed.source.fault && !isHurried) return undefined;
    }
    return undefined;
  }

  /** Takes over what the sources have buffered themselves, so that a drain runs it too. */
  collect(): void {
    for (const feed of this.feeds) this.add(feed, feed.source.drainBuffer?.() ?? []);
  }

  /** Removes and gives the held messages that match. */
  remove(matches: (message: InFlight) => boolean): InFlight[] {
    const removed: InFlight[] = [];
    for (const { messages } of this.feeds) {
      for (const message of messages.take()) (matches(message) ? removed : messages).push(message);
    }
    return removed;
  }

  private async fetch(feed: Feed, count: number): Promise<void> {
    feed.requested = feed.reserved = count;
    const giveWay = (): void => {
      feed.reserved = 0;
      this.onChange();
    };
    const timer = this.feeds.length > 1 ? setTimeout(giveWay, RESERVATION).unref() : undefined;
    const deliveries = await feed.source.fetch(count);
    clearTimeout(timer);
    feed.requested = feed.reserved = 0;
    this.add(feed, deliveries);
    this.onChange();
  }

  private add(feed: Feed, deliveries: Delivery[]): void {
    const now = this.clock.now();
    let bytes = 0;
    for (const delivery of deliveries) {
      const message = new InFlight(delivery, feed.source, now);
      bytes += message.size;
      feed.messages.push(message);
    }
    if (deliveries.length > 0) this.prefetch.recordSize(bytes / deliveries.length);
  }
}
