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

  add(item: Item): void {
    this.waiting.push(item);
    this.loop.run();
  }

  private async sendNext(): Promise<void> {
    const { options, waiting } = this;
    if (!this.batch) {
      const batch: Item[] = (this.batch = []);
      const limit = options.limit();
      for (
        let bytes = 0;
        waiting.length > 0 && batch.length < limit.items && bytes < limit.bytes;
      ) {
        bytes += options.sizeOf(waiting.first!);
        batch.push(waiting.shift()!);
      }
    }
    await options.send(this.batch);
    this.batch = undefined;
    if (waiting.length > 0) this.loop.run();
  }
}
