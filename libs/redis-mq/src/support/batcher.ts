import { Fifo } from './fifo.js';
import { RetryLoop } from './retry-loop.js';

/** A batch ends with the item that reaches either limit. */
export interface BatchLimit {
  readonly items: number;
  readonly bytes: number;
}

export interface BatcherOptions<Item> {
  limit(): BatchLimit;
  sizeOf(this: void, item: Item): number;
  /** If it throws, it is given the same array again. */
  send(batch: Item[]): Promise<void>;
}

/** Sends items in order, those of one tick together, with one batch in flight at a time. */
export class Batcher<Item> {
  readonly waiting: Fifo<Item> = new Fifo();
  readonly loop: RetryLoop = new RetryLoop(() => this.sendNext());
  /** The batch in flight, or waiting to be repeated. */
  batch: Item[] | undefined;

  constructor(private readonly options: BatcherOptions<Item>) {}

  add(item: Item): void {
    this.waiting.push(item);
    this.loop.run();
  }

  private async sendNext(): Promise<void> {
    const { options, waiting } = this;
    if (!this.batch) {
      this.batch = firstBatchOf(waiting, options.limit(), options.sizeOf);
      waiting.drop(this.batch.length);
    }
    await options.send(this.batch);
    this.batch = undefined;
    if (waiting.length > 0) this.loop.run();
  }
}

/** Leaves the items in their queue. */
export function firstBatchOf<Item>(
  queue: Fifo<Item>,
  limit: BatchLimit,
  sizeOf: (item: Item) => number,
): Item[] {
  const items = queue.peek(limit.items);
  let count = 0;
  for (let bytes = 0; count < items.length && bytes < limit.bytes; count++)
    bytes += sizeOf(items[count]!);
  return count < items.length ? items.slice(0, count) : items;
}
