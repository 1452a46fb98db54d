import { nextTick } from '../../support/real-time.js';

/** One handler's part in a pool. */
export interface PoolMember {
  /** The slots that it has now. Only the pool changes this. */
  held: number;
  /** Its turn has come: it may `take` during this call. */
  onTurn(): void;
}

/** Slots that several handlers of one process share. A free one goes to the waiting member that has fewest. */
export class Pool {
  private used = 0;
  /** In the order of asking. */
  private readonly waiting = new Set<PoolMember>();
  private inTurn: PoolMember | undefined;
  private isServing = false;

  constructor(public concurrency: number) {}

  /** Gives up to `count` slots. If it gives none, the member gets a turn later. */
  take(member: PoolMember, count: number): number {
    const mayTake = this.inTurn ? this.inTurn === member : this.waiting.size === 0;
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

  /** Not at once, so that the slots that come free in one tick are shared out together. */
  private serveSoon(): void {
    if (this.isServing || this.waiting.size === 0) return;
    this.isServing = true;
    nextTick(() => {
      while (this.used < this.concurrency && this.waiting.size > 0) {
        this.inTurn = this.neediest();
        this.waiting.delete(this.inTurn);
        this.inTurn.onTurn();
      }
      this.inTurn = undefined;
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
