import { Bag } from '../../support/bag.js';
import { Timer } from '../../support/clock.js';
import type { InFlight } from './in-flight.js';
import type { Pool, PoolMember } from './pool.js';

/** After this long, a fetch stops keeping slots of the pool: its Cluster node may be down. */
const RESERVATION = 250;

interface Slot {
  readonly messages: InFlight[];
  place: number;
}

/** What one handler runs at once: within its own concurrency, and within its pool if it has one. */
export class Slots implements PoolMember {
  held = 0;
  private readonly busy = new Bag<Slot>();
  private readonly expiry = new Timer(() => this.releaseUnused());

  constructor(
    public ownLimit: number,
    private readonly pool: Pool | undefined,
    readonly onOffer: () => void,
  ) {}

  get limit(): number {
    return this.pool ? Math.min(this.ownLimit, this.pool.concurrency) : this.ownLimit;
  }

  get size(): number {
    return this.busy.size;
  }

  /** By its own limit, whatever the pool has. */
  get free(): number {
    return Math.max(this.limit - this.busy.size, 0);
  }

  get waitsForPool(): boolean {
    return this.pool?.isWaiting(this) ?? false;
  }

  get messages(): InFlight[] {
    return this.busy.toArray().flatMap((slot) => slot.messages);
  }

  /** Makes sure of up to `count` free slots, until `releaseUnused`. Gives how many. */
  reserve(count: number): number {
    if (!this.pool) return count;
    const lacking = count - (this.held - this.busy.size);
    if (lacking > 0 && this.pool.take(this, lacking) > 0) {
      this.expiry.clear();
      this.expiry.fireWithin(RESERVATION);
    }
    return Math.min(this.held - this.busy.size, count);
  }

  releaseUnused(): void {
    this.expiry.clear();
    this.pool?.giveBack(this, Math.max(this.held - this.busy.size, 0));
  }

  /** Takes a reserved slot. */
  enter(messages: InFlight[]): Slot {
    const slot = { messages, place: -1 };
    this.busy.add(slot);
    return slot;
  }

  leave(slot: Slot): void {
    this.busy.delete(slot);
    this.pool?.giveBack(this, Math.min(this.held, 1));
  }

  /** Handlers that outlast the drain keep no slot of the pool. */
  close(): void {
    this.expiry.clear();
    this.pool?.leave(this);
  }
}
