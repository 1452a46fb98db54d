import { AtMostOnceSource } from '../consumer/at-most-once-source.js';
import type { Delivery, SourceListener } from '../consumer/source.js';
import type { Subscription } from '../consumer/subscription.js';
import { Alarm } from '../message/clock.js';
import { ConfigurationError } from '../message/errors.js';
import type { EventBus } from '../message/events.js';
import type { Mover } from '../producer/mover.js';
import type { Connections } from '../redis/connections.js';
import { isPassing, retryDelay } from '../redis/faults.js';
import { Waiter, waitForEntry } from '../redis/waiter.js';
import { explain } from '../redis/wrong-type.js';
import { BroadcastCursor } from './broadcast-cursor.js';
import type { StreamStore } from './stream-store.js';

const UPKEEP_INTERVAL = 1_000;

/** Reads every entry of a stream with no group. */
export class BroadcastSource extends AtMostOnceSource {
  ready = false;
  fault: Error | undefined;
  private readonly key: string;
  private readonly waiter: Waiter;
  private readonly upkeepAlarm = new Alarm(() => void this.keepUp());
  private readonly cursor: BroadcastCursor;
  private listener: SourceListener | undefined;
  private failures = 0;
  private hasClaimed = false;
  private isClosed = false;

  constructor(
    private readonly name: string,
    private readonly idPrefix: string,
    private readonly subscription: Subscription,
    private readonly connections: Connections,
    private readonly store: StreamStore,
    private readonly mover: Mover,
    private readonly events: EventBus,
    private readonly claimLayout: () => Promise<void>,
  ) {
    super();
    this.key = connections.key(name);
    this.cursor = new BroadcastCursor(
      connections.main,
      this.key,
      subscription.settings.from ?? 'latest',
    );
    this.waiter = new Waiter(connections, this.key, () => this.wake());
  }

  get scope(): string {
    return this.key;
  }

  async open(listener: SourceListener): Promise<void> {
    this.listener = listener;
    try {
      await this.read(0);
    } catch (error) {
      const { handler } = this.subscription.identity;
      if (!isPassing(error))
        throw new ConfigurationError(`${handler}: ${(await this.explain(error)).message}`);
    }
    this.wake();
    void this.keepUp();
  }

  async take(count: number): Promise<Delivery[]> {
    this.ready = false;
    try {
      const { entries, missed } = await this.read(count);
      if (missed > 0) {
        this.events.emit({
          type: 'dropped',
          ...this.subscription.identity,
          reason: 'trimmed',
          count: missed,
        });
      }
      const deliveries = entries.map(([id, content]) => ({
        id: this.idPrefix + id.toString('latin1'),
        token: id.toString('latin1'),
        source: this.name,
        content,
        attempt: 1,
      }));
      this.failures = 0;
      this.fault = undefined;
      if (entries.length === count) this.ready = true;
      else this.waiter.wait(waitForEntry(this.key, this.cursor.id));
      return deliveries;
    } catch (error) {
      this.waiter.wait(retryDelay(this.failures++));
      this.fault = await this.explain(error);
      this.connections.reportFault(this.subscription.identity.handler, this.fault);
      return [];
    }
  }

  close(): Promise<void> {
    this.isClosed = true;
    this.waiter.close();
    this.upkeepAlarm.clear();
    return Promise.resolve();
  }

  /** Redis may be down at start-up, so any read can be the one that checks the partitions. */
  private async read(count: number): ReturnType<BroadcastCursor['read']> {
    if (!this.hasClaimed) await this.claimLayout();
    this.hasClaimed = true;
    return this.cursor.read(count);
  }

  private async keepUp(): Promise<void> {
    const { connections, store, key } = this;
    const { retention } = this.subscription.settings;
    if (this.isClosed) return;
    try {
      const [, schedule] = store.keys(key);
      if (await connections.main.call<number>('exists', [schedule]))
        this.mover.expect(store, key, 0);
      if (retention !== undefined) await store.trim(connections.main, key, retention);
    } catch (error) {
      connections.reportFault(this.subscription.identity.handler, await this.explain(error));
    }
    if (!this.isClosed) this.upkeepAlarm.ringWithin(UPKEEP_INTERVAL);
  }

  private wake(): void {
    if (this.isClosed) return;
    this.ready = true;
    this.listener?.changed();
  }

  private explain(error: unknown): Promise<Error> {
    return explain(error, this.connections.main, this.key, 'stream');
  }
}
