import { compareIds } from '../../redis/entry-ids.js';

// Redis keeps held messages in no order, so that a fetch need not write one. To page through them, this process sorts
// their names, which spares Redis's only thread. A name is `<worker> <token>`, as in the ledger's `held`. The two numbers
// that start every token are its position.

/** The next step of a walk. */
export interface Step {
  /** Unset at the start of a segment. */
  readonly from: string | undefined;
  readonly isInclusive: boolean;
  readonly isReverse: boolean;
  readonly count: number;
}

/** The names that a step reaches, in its order. Of two with one position, it gives the one that is listed last. */
export function namesIn(names: string[], { from, isInclusive, isReverse, count }: Step): string[] {
  const order = (a: string, b: string): number => (isReverse ? -1 : 1) * compareIds(a, b);
  let found = new Map<string, string>();
  const nearest = () => [...found].sort(([a], [b]) => order(a, b)).slice(0, count);
  let last: string | undefined;
  for (const name of names) {
    const position = / (\d+-\d+)/.exec(name)![1]!;
    if (last && order(position, last) > 0) continue;
    if (from && order(position, from) < (isInclusive ? 0 : 1)) continue;
    found.set(position, name);
    // Dropping the furthest now and then is far quicker than sorting all.
    if (found.size < 2 * count) continue;
    found = new Map(nearest());
    last = [...found.keys()].at(-1);
  }
  return nearest().map(([, name]) => name);
}
