import type { Outcome, Settlement } from '../../engine/consumer/source.js';
import type { QueueStats } from '../../engine/ledger/queue.js';
import type { Content } from '../../message/message.js';
import { type Item, MemoryQueue } from './memory-queue.js';

/** A queue whose messages arrive at their time, and can be replaced or cancelled until fetched. */
export class MemoryDelayedSet extends MemoryQueue {
  /** For each id that is not yet due, the function that cancels its timer. */
  private readonly scheduled = new Map<string, () => void>();

  schedule(id: string, content: Content, dueAt: number): void {
    this.remove(id, (item) => !item.isRedriven);
    const cancel = this.clock.at(dueAt, () => {
      this.scheduled.delete(id);
      const isBefore = (item: Item): boolean =>
        item.dueAt! < dueAt || (item.dueAt === dueAt && item.id < id);
      this.add(id, content, this.unread.findLastIndex(isBefore) + 1).dueAt = dueAt;
    });
    this.scheduled.set(id, cancel);
  }

  /** Gives `true` if it removed any message with this id, and no handler holds one. */
  cancel(id: string): boolean {
    return this.remove(id, () => true) && ![...this.held].some((item) => item.id === id);
  }

  override settle(item: Item, outcome: Outcome): Settlement {
    const hasNewer = this.scheduled.has(item.id) || this.unread.some(({ id }) => id === item.id);
    const isSuperseded =
      hasNewer && !item.isRedriven && (outcome.type === 'release' || 'delay' in outcome);
    if (hasNewer) this.signal.wake();
    super.settle(item, isSuperseded ? { type: 'ack' } : outcome);
    return isSuperseded ? 'superseded' : 'stored';
  }

  override async stats(): Promise<QueueStats> {
    const { size } = this.scheduled;
    const stats = await super.stats();
    return { ...stats, waiting: stats.waiting + size };
  }

  protected override dropAllWaiting(): void {
    super.dropAllWaiting();
    for (const cancel of this.scheduled.values()) cancel();
    this.scheduled.clear();
  }

  protected override mayStart({ id }: Item): boolean {
    return ![...this.held].some((item) => item.id === id);
  }

  /** Removes the messages of an id that wait and match, and gives whether there was any. */
  private remove(id: string, matches: (item: Item) => boolean): boolean {
    this.scheduled.get(id)?.();
    const wasScheduled = this.scheduled.delete(id);
    return this.dropWaiting((item) => item.id === id && matches(item)) || wasScheduled;
  }
}
