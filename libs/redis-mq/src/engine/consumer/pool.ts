import { nextTick } from '../../support/real-time.js';

/** One handler's part in a pool. */
export interface PoolMember {
  /** The slots that it has now. Only the pool changes this. */
  held: number;
  /** The pool offers it a slot, which it may `take` during this call. */
  onOffer(): void;
}

/** Slots that several handlers of one process share. A free one goes to the waiting member that has fewest. */
export class Pool {
  private used = 0;
  /** In the order of asking. */
  private readonly waiting = new Set<PoolMember>();
  private offeredTo: PoolMember | undefined;
  private isServing = false;

  constructor(public concurrency: number) {}

  /** Gives up to `count` slots. If it gives none, the member is offered one later. */
  take(member: PoolMember, count: number): number {
    const mayTake = this.offeredTo ? this.offeredTo === member : this.waiting.size === 0;
    const share = Math.ceil((this.concurrency - this.used) / (this.waiting.size + 1));
    const taken = mayTake ? Math.max(Math.min(count, share), 0) : 0;
    member.held += taken;
    this.used += taken;
    if (taken === 0) this.waiting.add(member);
    if (!mayTake) this.serveSoon();
    return taken;
  }

  isWaiting(member: PoolMember): boolean {
    return this.waiting.has(member);
  }

  giveBack(member: PoolMember, count: number): void {
    member.held -= count;
    this.used -= count;
    if (count > 0) this.serveSoon();
  }

  leave(member: PoolMember): void {
    this.waiting.delete(member);
    this.giveBack(member, member.held);
  }

  setConcurrency(concurrency: number): void {
    this.concurrency = concurrency;
    this.serveSoon();
  }

  /** Offers the free slots at the end of the tick, so that those which come free in it are shared out together. */
  private serveSoon(): void {
    if (this.isServing || this.waiting.size === 0) return;
    this.isServing = true;
    nextTick(() => {
      while (this.used < this.concurrency && this.waiting.size > 0) {
        this.offeredTo = this.neediest();
        this.waiting.delete(this.offeredTo);
        this.offeredTo.onOffer();
      }
      this.offeredTo = undefined;
      this.isServing = false;
    });
  }

  private neediest(): PoolMember {
    let found: PoolMember | undefined;
    for (const member of this.waiting) {
      if (!found || member.held < found.held) found = member;
      if (found.held === 0) break;
    }
    return found!;
  }
}
