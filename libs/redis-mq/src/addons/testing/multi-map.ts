/** A list of values for each key, in the order of adding. */
export class MultiMap<Value> {
  private readonly lists = new Map<string, Value[]>();

  get(key: string): readonly Value[] {
    return this.lists.get(key) ?? [];
  }

  values(): Value[] {
    return [...this.lists.values()].flat();
  }

  /** Gives how many values the key now has. */
  add(key: string, value: Value): number {
    const list = this.lists.get(key) ?? [];
    this.lists.set(key, list);
    return list.push(value);
  }

  delete(key: string, value: Value): void {
    const list = this.lists.get(key) ?? [];
    removeFrom(list, value);
    if (list.length === 0) this.lists.delete(key);
  }
}

export function removeFrom<Value>(list: Value[], value: Value): void {
  const at = list.indexOf(value);
  if (at >= 0) list.splice(at, 1);
}
