/** Each is a sentence that says what is wrong. */
export type Faults = Generator<string, void>;

/** The key `name` may have only `allowed` members. */
export function* within(
  name: string,
  members: Iterable<string>,
  allowed: Iterable<string>,
): Faults {
  const set = new Set(allowed);
  for (const member of members) if (!set.has(member)) yield `${name} has the stray "${member}"`;
}

/** The key `name` must have all `required` members. */
export function* covers(
  name: string,
  members: Iterable<string>,
  required: Iterable<string>,
): Faults {
  const set = new Set(members);
  for (const member of required) if (!set.has(member)) yield `${name} lacks "${member}"`;
}

/** The key `name` must have the `expected` members and no others. */
export function* exactly(name: string, members: string[], expected: string[]): Faults {
  yield* within(name, members, expected);
  yield* covers(name, members, expected);
}

/** The key `name` must have the `expected` entries and no others. */
export function* equals(
  name: string,
  entries: Map<string, string>,
  expected: Iterable<readonly [string, string | number | undefined]>,
): Faults {
  const values = new Map(expected);
  yield* exactly(name, [...entries.keys()], [...values.keys()]);
  for (const [member, value] of values) {
    const found = entries.get(member);
    const isEqual = (typeof value === 'number' ? Number(found) : found) === value;
    if (found !== undefined && !isEqual) yield `${name} has ${found} for "${member}", not ${value}`;
  }
}

/** How often each value occurs. */
export function tally(values: string[]): Map<string, number> {
  const counts = new Map<string, number>();
  for (const value of values) counts.set(value, (counts.get(value) ?? 0) + 1);
  return counts;
}
