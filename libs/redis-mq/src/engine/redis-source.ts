import { ConfigurationError } from '../message/errors.js';
import { isTransient } from '../redis/errors.js';
import { CHECK_INTERVAL } from '../redis/idle-monitor.js';
import type { QueueKey } from '../redis/queue-key.js';
import { type Wait, Waiter } from '../redis/waiter.js';
import { Timer } from '../support/clock.js';
import { retryDelay } from '../support/retry-loop.js';
import type { Delivery, SourceListener } from './consumer/source.js';
import type { Beat, Heartbeater, Reader } from './heartbeater.js';

/** Follows one Redis key for a handler: fetches while there is more, then waits, and backs off on errors. */
export abstract class RedisSource implements Reader {
  ready = false;
  paused = false;
  fault: Error | undefined;
  protected listener: SourceListener | undefined;
  private readonly waiter: Waiter;
  protected failures = 0;
  protected isClosed = false;
  /** Finds what ends no wait, such as a group that another program has moved. At rest, checks do that. */
  private readonly pollTimer = new Timer(() => this.heartbeater.isResting(this) || this.setReady());
  private isWaiting = false;

  constructor(
    readonly queue: QueueKey,
    protected readonly heartbeater: Heartbeater,
    private readonly handler: string,
    private readonly pollInterval: number = CHECK_INTERVAL.usual,
  ) {
    this.waiter = new Waiter(queue.keyspace.connections, queue.key, () => this.wake());
  }

  /** Readies the key. It is not tried again after a transient error, so `read` must manage without. */
  protected abstract prepare(): Promise<unknown>;
  abstract beat(mayRest: boolean): Promise<Beat>;
  /** Sets `ready` again, or calls `waitFor`. */
  protected abstract read(count: number): Promise<Delivery[]>;

  async open(listener: SourceListener): Promise<void> {
    this.listener = listener;
    await this.prepare().catch(async (error: unknown) => {
      if (isTransient(error)) return;
      throw new ConfigurationError(`${this.handler}: ${(await this.queue.explain(error)).message}`);
    });
    if (!this.isClosed) await this.heartbeater.add(this);
    this.wake();
  }

  async fetch(count: number): Promise<Delivery[]> {
    this.ready = this.isWaiting = false;
    try {
      const deliveries = await this.read(count);
      if (deliveries.length > 0) this.heartbeater.noteActivity(this, true);
      this.failures = 0;
      this.fault = undefined;
      return deliveries;
    } catch (error) {
      this.ready = false;
      this.waiter.wait(retryDelay(this.failures++));
      await this.report(error);
      return [];
    }
  }

  protected stop(): void {
    this.isClosed = true;
    this.ready = false;
    this.waiter.close();
    this.heartbeater.remove(this);
    this.pollTimer.clear();
  }

  isIdle(): boolean {
    return !this.fault && (this.paused || (this.isWaiting && !this.ready));
  }

  /** With `Infinity`, only polling finds a message. */
  protected waitFor(wait: Wait): void {
    if (this.isClosed) return;
    this.isWaiting = typeof wait !== 'number' || wait === Infinity;
    this.waiter.wait(wait);
    if (this.isWaiting) this.pollTimer.fireWithin(this.pollInterval);
  }

  wake(): void {
    if (!this.paused) this.heartbeater.noteActivity(this);
    this.setReady();
  }

  private setReady(): void {
    if (this.isClosed || this.paused) return;
    this.ready = true;
    this.listener?.changed();
  }

  protected async report(error: unknown): Promise<void> {
    this.fault = await this.queue.explain(error);
    this.queue.keyspace.connections.reportFault(this.handler, this.fault);
  }
}
