import {
  AT_MOST_ONCE,
  type Delivery,
  type Guarantees,
  type Source,
  type SourceListener,
} from '../../engine/consumer/source.js';
import type { Subscription } from '../../engine/consumer/subscription.js';
import type { Services } from '../../engine/driver.js';
import { RedisSource } from '../../engine/redis-source.js';
import type { QueueKey } from '../../redis/queue-key.js';
import { waitForEntry } from '../../redis/waiter.js';
import { Timer } from '../../support/clock.js';
import { BroadcastCursor } from './broadcast-cursor.js';
import type { History } from './history.js';
import type { BroadcastHandlerOptions } from './stream-options.js';

const UPKEEP_INTERVAL = 1_000;

/** Reads every entry of a stream with no group. */
export class BroadcastSource extends RedisSource implements Source {
  readonly guarantees: Guarantees = AT_MOST_ONCE;
  readonly scope: string;
  private readonly upkeepTimer = new Timer(() => void this.keepUp());
  private readonly cursor: BroadcastCursor;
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
    super(stream, identity.handler);
    this.scope = `${stream.prefix}broadcast:${identity.handler}`;
    this.cursor = new BroadcastCursor(stream, settings.from ?? 'latest');
  }

  override async open(listener: SourceListener): Promise<void> {
    await super.open(listener);
    this.wake();
    void this.keepUp();
  }

  close(): Promise<void> {
    this.stop();
    this.upkeepTimer.clear();
    return Promise.resolve();
  }

  protected prepare(): Promise<unknown> {
    return this.read(0);
  }

  protected async read(count: number): Promise<Delivery[]> {
    // Redis may be down at start-up, so any read can be the one that checks the partitions.
    if (!this.hasClaimed) await this.claimPartitions();
    this.hasClaimed = true;
    const { entries, missed } = await this.cursor.read(count);
    if (missed > 0) {
      this.services.events.emit({
        type: 'dropped',
        ...this.subscription.identity,
        reason: 'trimmed',
        count: missed,
      });
    }
    if (entries.length === count) this.ready = true;
    else this.waiter.wait(waitForEntry(this.stream.key, this.cursor.id));
    return entries.map(([id, content]) => {
      const token = id.toString('latin1');
      return { id: this.idPrefix + token, token, source: this.stream.name, content, attempt: 1 };
    });
  }

  private async keepUp(): Promise<void> {
    const { stream, services, subscription } = this;
    const { retention } = subscription.settings;
    if (this.isClosed) return;
    try {
      if (await stream.connection.call<number>('exists', [stream.keyOf('schedule')]))
        services.scheduler.expect(stream, 0);
      if (retention !== undefined) await this.history.trim(stream, retention);
    } catch (error) {
      services.connections.reportFault(subscription.identity.handler, await stream.explain(error));
    }
    if (!this.isClosed) this.upkeepTimer.fireWithin(UPKEEP_INTERVAL);
  }
}
