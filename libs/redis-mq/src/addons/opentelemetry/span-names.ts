const UUID = /[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}/gi;
const WORD = /[\da-z]+/gi;
/** A number, a word with a long number in it, hex, or a long mix of letters and digits. */
const ID_LIKE = /^\d+$|\d{4}|^(?=.*\d)(?:[\da-f]{8,}|.{20,})$/i;
const MOST_PER_PREFIX = 50;
const MOST_IN_ALL = 500;

/** Keeps the variety of span names bounded, since tracing backends index by them. */
export class SpanNames {
  private readonly known = new Set<string>();
  private readonly perPrefix = new Map<string, number>();

  /** What stands for a queue in a span's name, or nothing once there are too many. */
  labelOf(queue: string): string | undefined {
    const label = queue
      .replace(UUID, '{id}')
      .replace(WORD, (word) => (ID_LIKE.test(word) ? '{id}' : word));
    if (this.known.has(label)) return label;

    // Ids that look like words, as in `inbox:alice`, show only by their number.
    const prefix = /^[^:./]*[:./]/.exec(label)?.[0];
    const siblings = prefix === undefined ? 0 : (this.perPrefix.get(prefix) ?? 0);
    if (siblings >= MOST_PER_PREFIX) return `${prefix}{id}`;
    if (this.known.size >= MOST_IN_ALL) return undefined;
    if (prefix !== undefined) this.perPrefix.set(prefix, siblings + 1);
    this.known.add(label);
    return label;
  }
}

export function spanName(operation: 'send' | 'process', label: string | undefined): string {
  return label === undefined ? operation : `${operation} ${label}`;
}
