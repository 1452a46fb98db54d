/** A first-in, first-out queue. `Array.shift` copies the array once it is large; this does not. */
export class Fifo<Item> {
  private readonly items: (Item | undefined)[] = [];
  private head = 0;

  get length(): number {
    return this.items.length - this.head;
  }

  get first(): Item | undefined {
    return this.items[this.head];
  }

  push(item: Item): void {
    this.items.push(item);
  }

  shift(): Item | undefined {
    const item = this.items[this.head];
    if (item !== undefined) this.drop(1);
    return item;
  }

  /** The first `count` items. */
  peek(count: number): Item[] {
    return this.items.slice(this.head, this.head + count) as Item[];
  }

  /** Removes and gives the first `count` items, or all. */
  take(count: number = Infinity): Item[] {
    const taken = this.peek(count);
    this.drop(taken.length);
    return taken;
  }

  drop(count: number): void {
    for (let i = 0; i < count; i++) this.items[this.head++] = undefined;
    if (this.head >= 1024 && this.head * 2 >= this.items.length) {
      // In place, since a discarded array would keep its items alive until the next full collection.
      this.items.splice(0, this.head);
      this.head = 0;
    }
  }
}
