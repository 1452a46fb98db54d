import type { Clock } from '../message/clock.js';
import { Fifo } from '../message/fifo.js';
import { setTimeout, clearTimeout } from '../message/real-time.js';
import { Job } from './job.js';
import type { Prefetch } from './prefetch.js';
import type { Delivery, Source } from './source.js';

/** Keeps one script call short, and within what Lua can unpack and what a token can number. */
const MOST_PER_TAKE = 1_000;

/** After this long, a take stops holding back the others: its Cluster node may be down. */
const RESERVATION = 250;

interface Feed {
  readonly source: Source;
  readonly jobs: Fifo<Job>;
  /** The size of the take in flight. */
  requested: number;
  /** How much of the free capacity that take keeps from the other feeds. */
  reserved: number;
}

/** Holds the messages that are taken but not started, and decides which source is next. */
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
    this.feeds = sources.map((source) => ({ source, jobs: new Fifo(), requested: 0, reserved: 0 }));
  }

  get size(): number {
    let size = 0;
    for (const feed of this.feeds) size += feed.jobs.length;
    return size;
  }

  get isTaking(): boolean {
    return this.feeds.some((feed) => feed.requested > 0);
  }

  /** When the job that has waited longest was taken. */
  get oldest(): number {
    return Math.min(...this.feeds.map((feed) => feed.jobs.first?.takenAt ?? Infinity));
  }

  /** Takes from the sources until `target` jobs are held, in steps of at least `step`. */
  fill(target: number, step: number): void {
    const { feeds, byPriority } = this;
    // An urgent source counts only what is as urgent, so a prefetched backlog cannot shut it out.
    let held = 0;
    if (!byPriority) for (const feed of feeds) held += feed.jobs.length + feed.reserved;
    const first = byPriority ? 0 : this.nextToFill;
    for (let i = 0; i < feeds.length; i++) {
      const index = (first + i) % feeds.length;
      const feed = feeds[index]!;
      if (byPriority) held += feed.jobs.length + feed.reserved;
      if (target - held < step) return;
      if (feed.requested > 0 || !feed.source.ready) continue;
      this.nextToFill = index + 1;
      void this.take(feed, Math.min(target - held, MOST_PER_TAKE));
      held += feed.reserved;
    }
  }

  /** The job to start next. Unless `isHurried`, none while a more urgent one may be on its way. */
  next(isHurried: boolean): Job | undefined {
    const { feeds, byPriority } = this;
    for (let i = 0; i < feeds.length; i++) {
      const feed = feeds[byPriority ? i : this.nextToStart++ % feeds.length]!;
      const job = feed.jobs.shift();
      if (job) return job;
      const mayHaveMore = feed.requested > 0 ? feed.reserved > 0 : feed.source.ready;
      if (byPriority && mayHaveMore && !feed.source.fault && !isHurried) return undefined;
    }
    return undefined;
  }

  /** Takes over what the sources have buffered themselves, so that a drain runs it too. */
  collect(): void {
    for (const feed of this.feeds) this.add(feed, feed.source.surrender?.() ?? []);
  }

  /** Removes and gives the held jobs that match. */
  remove(matches: (job: Job) => boolean): Job[] {
    const removed: Job[] = [];
    for (const { jobs } of this.feeds) {
      for (const job of jobs.take()) (matches(job) ? removed : jobs).push(job);
    }
    return removed;
  }

  private async take(feed: Feed, count: number): Promise<void> {
    feed.requested = feed.reserved = count;
    const giveWay = (): void => {
      feed.reserved = 0;
      this.onChange();
    };
    const timer = this.feeds.length > 1 ? setTimeout(giveWay, RESERVATION).unref() : undefined;
    const deliveries = await feed.source.take(count);
    clearTimeout(timer);
    feed.requested = feed.reserved = 0;
    this.add(feed, deliveries);
    this.onChange();
  }

  private add(feed: Feed, deliveries: Delivery[]): void {
    const now = this.clock.now();
    let bytes = 0;
    for (const delivery of deliveries) {
      const job = new Job(delivery, feed.source, now);
      bytes += job.size;
      feed.jobs.push(job);
    }
    if (deliveries.length > 0) this.prefetch.recordSize(bytes / deliveries.length);
  }
}
