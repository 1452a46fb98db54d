import { randomUUID } from 'node:crypto';
import {
  AT_MOST_ONCE,
  type Delivery,
  type Guarantees,
  type Source,
} from '../../engine/consumer/source.js';
import type { Subscription } from '../../engine/consumer/subscription.js';
import type { Services } from '../../engine/driver.js';
import { RedisSource } from '../../engine/redis-source.js';
import type { Beat } from '../../engine/heartbeater.js';
import type { Check } from '../../redis/idle-monitor.js';
import type { QueueKey } from '../../redis/queue-key.js';
import { waitForEntry } from '../../redis/waiter.js';
import { within } from '../../support/clock.js';
import { monotonicTime } from '../../support/real-time.js';
import { BroadcastCursor } from './broadcast-cursor.js';
import * as lua from './lua.generated.js';
import { type History, historyIsGone } from './history.js';
import { type BroadcastHandlerOptions, broadcastMode } from './stream-options.js';

type Followed = [dueIn: number, now: number, isNoted: number, length: number, lastSignal: Buffer];

const UPKEEP_INTERVAL = 1_000;
/** As in lua/readers.lua. */
const READER_LEASE = 30_000;
/** A reader's place expires by itself, so removing it is not worth a long wait. */
const CLOSE_TIMEOUT = 500;

/** Reads every entry of a stream with no group. */
export class BroadcastSource extends RedisSource implements Source {
  readonly guarantees: Guarantees = AT_MOST_ONCE;
  readonly scope: string;
  private readonly cursor: BroadcastCursor;
  private readonly reader: [name: string, needsNoHistory: number];
  private hasRead = false;
  private hasReadLately = false;
  private hasClaimed = false;

  /** @param claimPartitions Fails if the stream is partitioned otherwise than this handler expects. */
  constructor(
    private readonly stream: QueueKey,
    private readonly idPrefix: string,
    private readonly subscription: Subscription<BroadcastHandlerOptions>,
    private readonly services: Services,
    private readonly history: History,
    private readonly claimPartitions: () => Promise<void>,
  ) {
    const { identity, settings } = subscription;
    super(stream, services.heartbeater, identity.handler);
    this.scope = `${stream.prefix}broadcast:${identity.handler}`;
    const { from = 'latest', retention } = settings;
    const needsNoHistory =
      subscription.mode === broadcastMode && from === 'latest' && history.isDefault(retention);
    this.reader = [randomUUID(), Number(needsNoHistory)];
    this.cursor = new BroadcastCursor(stream, this.reader, from, () =>
      services.events.warn(historyIsGone(identity.handler, stream.name)),
    );
  }

  async close(limit: number): Promise<void> {
    this.stop();
    await within(
      Math.min(limit, CLOSE_TIMEOUT),
      this.stream.run(lua.follow, [...this.reader, '']),
    ).catch(() => {});
  }

  protected prepare(): Promise<unknown> {
    return this.read(0);
  }

  protected async read(count: number): Promise<Delivery[]> {
    // Redis may be down at start-up, so any read can be the one that checks the partitions.
    if (!this.hasClaimed) await this.claimPartitions();
    this.hasClaimed = true;
    const { entries, missed, hasMore } = await this.cursor.read(count);
    if (missed > 0) {
      this.services.events.emit({
        type: 'dropped',
        ...this.subscription.identity,
        reason: 'trimmed',
        count: missed,
      });
    }
    // The stream may have begun only now, and with it the default retention.
    if (entries.length > 0 && !this.hasRead) this.heartbeater.hasten(this);
    if (entries.length > 0) this.hasRead = this.hasReadLately = true;
    if (hasMore) this.ready = true;
    else this.waitFor(waitForEntry(this.stream.key, this.cursor.id));
    return entries.map(([token, content]) => ({
      id: this.idPrefix + token,
      token,
      source: this.stream.name,
      content,
      attempt: 1,
    }));
  }

  async beat(mayRest: boolean): Promise<Beat> {
    const { stream, services, subscription } = this;
    const { retention } = subscription.settings;
    let rest: Beat['rest'];
    try {
      const place = this.cursor.id === '$' ? '' : this.cursor.id;
      const sentAt = monotonicTime();
      const reply = await stream.run<Followed>(lua.follow, [...this.reader, place]);
      const [dueIn, , , , lastSignal] = reply;
      if (mayRest && dueIn !== 0) rest = { checks: this.checksAfter(reply, sentAt), lastSignal };
      if (dueIn >= 0) services.scheduler.expect(stream, dueIn);
      const mayGiveWay = this.hasReadLately && this.reader[1] === 1;
      this.hasReadLately = false;
      if (retention !== undefined || mayGiveWay)
        await this.history.trim(stream, retention, subscription.contracts[0].partitions);
    } catch (error) {
      services.connections.reportFault(subscription.identity.handler, await stream.explain(error));
    }
    return { nextIn: UPKEEP_INTERVAL, rest };
  }

  private checksAfter([, now, isNoted, length]: Followed, sentAt: number): Check[] {
    const { key, keyOf } = this.stream;
    const [name, needsNoHistory] = this.reader;
    const place = (): string =>
      `${this.cursor.id} ${now + Math.ceil(monotonicTime() - sentAt)} ${needsNoHistory}`;
    const renewals: Check[] = [
      {
        isRenewal: true,
        command: () => ['hset', keyOf('readers'), name, place()],
        isUnchanged: (added: number) => added === 0,
      },
      {
        isRenewal: true,
        interval: READER_LEASE / 2,
        command: () => ['pexpire', keyOf('readers'), READER_LEASE],
        isUnchanged: Boolean,
      },
    ];
    return [
      ...(isNoted ? renewals : []),
      // The stream may be begun again, with lower ids.
      { command: () => ['xlen', key], isUnchanged: (found: number) => found === length },
    ];
  }
}
