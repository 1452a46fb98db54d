import { Fifo } from './fifo.js';
import { RetryLoop, type RetryLoopOptions } from './retry-loop.js';

export interface BatcherOptions<Item> extends RetryLoopOptions {
  /** A batch ends with the item that reaches either limit. */
  limit(): { readonly items: number; readonly bytes: number };
  sizeOf(item: Item): number;
  /** If it throws, it is given the same array again. */
  send(batch: Item[]): Promise<void>;
}

/** Sends items in order, those of one tick together, with one batch in flight at a time. */
export class Batcher<Item> {
  readonly waiting: Fifo<Item> = new Fifo();
  readonly loop: RetryLoop;
  /** The batch in flight, or waiting to be repeated. */
  batch: Item[] | undefined;

  constructor(private readonly options: BatcherOptions<Item>) {
    this.loop = new RetryLoop(() => this.sendNext(), options);
  }

  /** All that waits, if `loop.startNow` would send it at once and as one batch. */
  get nextBatch(): Item[] | undefined {
    if (this.batch || !this.loop.isDeferred) return undefined;
    const items = this.peekBatch();
    return items.length === this.waiting.length ? items : undefined;
  }

  add(item: Item): void {
    this.waiting.push(item);
    this.loop.run();
  }

  private peekBatch(): Item[] {
    const { options } = this;
    const limit = options.limit();
    const items = this.waiting.peek(limit.items);
    let count = 0;
    for (let bytes = 0; count < items.length && bytes < limit.bytes; count++)
      bytes += options.sizeOf(items[count]!);
    return count < items.length ? items.slice(0, count) : items;
  }

  private async sendNext(): Promise<void> {
    const { options, waiting } = this;
    if (!this.batch) {
      this.batch = this.peekBatch();
      waiting.drop(this.batch.length);
    }
    await options.send(this.batch);
    this.batch = undefined;
    if (waiting.length > 0) this.loop.run();
  }
}
