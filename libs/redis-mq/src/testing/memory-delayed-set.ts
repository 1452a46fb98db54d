import type { Outcome, Settlement } from '../consumer/source.js';
import type { QueueStats } from '../durable/queue.js';
import type { Content } from '../message/message.js';
import { type Item, MemoryQueue } from './memory-queue.js';

/** A queue whose messages arrive at their time, and can be replaced or cancelled until taken. */
export class MemoryDelayedSet extends MemoryQueue {
  /** For each id that is not yet due, the function that cancels its timer. */
  private readonly scheduled = new Map<string, () => void>();

  schedule(id: string, content: Content, at: number): void {
    this.remove(id);
    const cancel = this.clock.at(at, () => {
      this.scheduled.delete(id);
      this.add(id, content);
    });
    this.scheduled.set(id, cancel);
  }

  /** Gives `true` if it removed any message with this id, and no handler holds one. */
  cancel(id: string): boolean {
    return this.remove(id) && ![...this.held].some((item) => item.id === id);
  }

  override settle(item: Item, outcome: Outcome): Settlement {
    const { id } = item;
    const hasNewer = this.scheduled.has(id) || this.unread.some((other) => other.id === id);
    if (!hasNewer) return super.settle(item, outcome);
    this.watchers.wake();
    if (outcome.type !== 'hand-back' && !('delay' in outcome)) return super.settle(item, outcome);
    this.held.delete(item);
    return 'superseded';
  }

  override async stats(): Promise<QueueStats> {
    const { size } = this.scheduled;
    const stats = await super.stats();
    return { ...stats, waiting: stats.waiting + size };
  }

  protected override mayStart({ id }: Item, beside: Item[] = []): boolean {
    return ![...this.held, ...beside].some((item) => item.id === id);
  }

  /** Removes every message of an id that waits, and gives whether there was any. */
  private remove(id: string): boolean {
    const isOther = (item: Item): boolean => item.id !== id;
    const wasToRunAgain = ![...this.ready, ...this.due, ...this.backingOff.keys()].every(isOther);
    this.ready = this.ready.filter(isOther);
    this.due = this.due.filter(isOther);
    for (const [item, cancelRetry] of this.backingOff) {
      if (isOther(item)) continue;
      cancelRetry();
      this.backingOff.delete(item);
    }
    this.scheduled.get(id)?.();
    return this.scheduled.delete(id) || this.dropUnread((item) => !isOther(item)) || wasToRunAgain;
  }
}
