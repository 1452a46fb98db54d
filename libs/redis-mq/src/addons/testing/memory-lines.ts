/** What waits, in a line for each priority and key. The lines of one priority take turns. */
export class MemoryLines<Item extends { readonly priority?: number; readonly key?: string }> {
  size = 0;
  /** By priority, and then by key in the order of their turns. */
  private readonly levels = new Map<number, Map<string, Item[]>>();

  /** @param placeOf Orders the items of a line. */
  constructor(private readonly placeOf: (item: Item) => number) {}

  join(item: Item): void {
    const { priority = 0, key = '' } = item;
    const level = this.levels.get(priority) ?? new Map<string, Item[]>();
    const line = level.get(key) ?? [];
    const place = this.placeOf(item);
    line.splice(line.findLastIndex((other) => this.placeOf(other) <= place) + 1, 0, item);
    this.levels.set(priority, level.set(key, line));
    this.size++;
  }

  leave(item: Item): void {
    const { priority = 0, key = '' } = item;
    const level = this.levels.get(priority);
    const line = level?.get(key) ?? [];
    if (!level || !line.includes(item)) return;
    line.splice(line.indexOf(item), 1);
    this.size--;
    if (line.length === 0) level.delete(key);
    if (level.size === 0) this.levels.delete(priority);
  }

  take(): Item | undefined {
    const level = this.levels.get(Math.min(...this.levels.keys()));
    if (!level) return undefined;
    const [key, line] = level.entries().next().value!;
    const item = line[0]!;
    this.leave(item);
    if (level.delete(key)) level.set(key, line);
    return item;
  }
}
