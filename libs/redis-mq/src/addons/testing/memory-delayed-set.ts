import type { Content } from '../../message/message.js';
import { type Item, MemoryQueue, newItem } from './memory-queue.js';

/** A queue whose messages arrive at their time, and can be replaced or cancelled until fetched. */
export class MemoryDelayedSet extends MemoryQueue {
  schedule(id: string, content: Content, dueAt: number): void {
    this.dropWaiting(this.unfinished.get(id).filter((older) => !older.isRedriven));
    const item: Item = { dueAt, ...newItem(id, content), state: 'scheduled' };
    const isBefore = (other: Item): boolean =>
      other.dueAt! < dueAt || (other.dueAt === dueAt && other.id < id);
    item.cancelTimer = this.clock.at(dueAt, () => {
      item.state = 'waiting';
      this.unread.splice(this.unread.findLastIndex(isBefore) + 1, 0, item);
      this.wake();
    });
    this.unfinished.add(id, item);
    this.isUsed = true;
  }

  /** Gives `true` if it removed any message with this id, and no handler holds one. */
  cancel(id: string): boolean {
    return this.dropWaiting(this.unfinished.get(id)) > 0 && this.unfinished.get(id).length === 0;
  }

  protected override mayStart({ id }: Item): boolean {
    return !this.unfinished.get(id).some(({ state }) => state === 'active');
  }

  /** Only a message that has never been fetched has no rank. */
  protected override isSuperseded({ id, isRedriven }: Item): boolean {
    return !isRedriven && this.unfinished.get(id).some(({ rank }) => rank === undefined);
  }
}
