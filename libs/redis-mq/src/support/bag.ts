/** An item of at most one `Bag`. `place` is its index there, or -1. */
export interface Bagged {
  place: number;
}

/**
 * An unordered set for items that come and go by the hundred thousand. A `Set` under such churn
 * keeps rebuilding its table, and the old tables keep dead items alive for the collector to copy.
 */
export class Bag<Item extends Bagged> {
  private readonly items: Item[] = [];

  get size(): number {
    return this.items.length;
  }

  add(item: Item): void {
    item.place = this.items.push(item) - 1;
  }

  has(item: Item): boolean {
    return item.place >= 0 && this.items[item.place] === item;
  }

  delete(item: Item): boolean {
    if (!this.has(item)) return false;
    const last = this.items.pop()!;
    if (last !== item) this.items[(last.place = item.place)] = last;
    item.place = -1;
    return true;
  }

  toArray(): Item[] {
    return [...this.items];
  }
}
