import type {
  Guarantees,
  Outcome,
  Settlement,
  Source,
  SourceListener,
} from '../consumer/source.js';
import type { Subscription } from '../consumer/subscription.js';
import type { Item, MemoryQueue, Reading } from './memory-queue.js';

/** Reads a group, list or delayed set in memory. No worker dies here, so no loan is ever lost. */
export class QueueSource implements Source {
  readonly scope: string;
  readonly guarantees: Guarantees;
  readonly fault: undefined;
  private readonly reading: Reading;
  private stopWatching: (() => void) | undefined;

  constructor(
    private readonly queue: MemoryQueue,
    { identity, settings }: Subscription,
    laneOf: Reading['laneOf'],
  ) {
    const { atMostOnce, ordered, popFrom } = settings;
    this.scope = JSON.stringify([queue.name, identity.group]);
    this.guarantees = { redelivery: !atMostOnce, deadLetters: true, prefetch: !atMostOnce };
    this.reading = { popFrom, laneOf: ordered ? laneOf : undefined, isHeld: !atMostOnce };
    queue.isUsed = true;
    queue.handlers.add(identity.handler);
  }

  get ready(): boolean {
    return this.queue.hasWork;
  }

  get paused(): boolean {
    return this.queue.paused;
  }

  open(listener: SourceListener): Promise<void> {
    this.stopWatching = this.queue.watchers.add(() => listener.changed());
    return Promise.resolve();
  }

  take(count: number): Promise<Item[]> {
    return Promise.resolve(this.queue.take(count, this.reading));
  }

  ack(item: Item): void {
    this.queue.settle(item, { type: 'ack' });
  }

  settle(item: Item, outcome: Outcome): Promise<Settlement> {
    return Promise.resolve(this.queue.settle(item, outcome));
  }

  flush(): Promise<void> {
    return Promise.resolve();
  }

  close(): Promise<void> {
    this.stopWatching?.();
    return Promise.resolve();
  }
}
