import { ConfigurationError } from '../message/errors.js';
import { isTransient } from '../redis/errors.js';
import type { QueueKey } from '../redis/queue-key.js';
import { Waiter } from '../redis/waiter.js';
import { retryDelay } from '../support/retry-loop.js';
import type { Delivery, SourceListener } from './consumer/source.js';

/** Follows one Redis key for a handler: fetches while there is more, then waits, and backs off on errors. */
export abstract class RedisSource {
  ready = false;
  paused = false;
  fault: Error | undefined;
  protected listener: SourceListener | undefined;
  protected readonly waiter: Waiter;
  protected failures = 0;
  protected isClosed = false;

  constructor(
    private readonly queue: QueueKey,
    private readonly handler: string,
  ) {
    this.waiter = new Waiter(queue.keyspace.connections, queue.key, () => this.wake());
  }

  /** Readies the key. It is not tried again after a transient error, so `read` must manage without. */
  protected abstract prepare(): Promise<unknown>;
  /** Sets `ready` again, or tells the waiter what to wait for. */
  protected abstract read(count: number): Promise<Delivery[]>;

  async open(listener: SourceListener): Promise<void> {
    this.listener = listener;
    try {
      await this.prepare();
    } catch (error) {
      if (isTransient(error)) return;
      throw new ConfigurationError(`${this.handler}: ${(await this.queue.explain(error)).message}`);
    }
  }

  async fetch(count: number): Promise<Delivery[]> {
    this.ready = false;
    try {
      const deliveries = await this.read(count);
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
  }

  protected wake(): void {
    if (this.isClosed || this.paused) return;
    this.ready = true;
    this.listener?.changed();
  }

  protected async report(error: unknown): Promise<void> {
    this.fault = await this.queue.explain(error);
    this.queue.keyspace.connections.reportFault(this.handler, this.fault);
  }
}
