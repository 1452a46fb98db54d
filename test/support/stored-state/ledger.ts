import { covers, equals, exactly, type Faults, tally, within } from './rules.js';
import type { Keys } from './snapshot.js';

/** Where each message of a ledger is. A kind of queue adds its own places to `held`, `due` and `dead`. */
export class Places {
  /** Each held token, with its worker. */
  readonly holders = new Map<string, string>();
  readonly byToken = new Map<string, string[]>();

  constructor(keys: Keys) {
    for (const field of keys.members('held')) {
      const [, worker, token] = /^(\S*) (.*)$/s.exec(field)!;
      this.holders.set(token!, worker!);
      this.add('held', [token!]);
    }
    this.add('due', keys.members('due'));
    this.add('dead', keys.members('dead'));
  }

  add(place: string, tokens: Iterable<string>): void {
    for (const token of tokens)
      this.byToken.set(token, [...(this.byToken.get(token) ?? []), place]);
  }

  all(): string[] {
    return [...this.byToken.keys()];
  }

  in(...places: string[]): string[] {
    return this.all().filter((token) => this.byToken.get(token)!.some((at) => places.includes(at)));
  }
}

/** The rules of every ledger. */
export function* checkLedger(keys: Keys, places: Places): Faults {
  for (const [token, found] of places.byToken)
    if (found.length > 1) yield `"${token}" is in ${found.join(' and ')}`;

  // Recovery starts from `workers`, so it would never find what another name holds.
  yield* covers('workers', keys.members('workers'), new Set(places.holders.values()));
  yield* within('bodies', keys.members('bodies'), places.all());
  yield* within('records', keys.members('records'), places.all());
  yield* covers('records', keys.members('records'), places.in('dead'));

  const records = [...keys.parsed<{ trace?: string }>('records').values()];
  const uses = tally(records.flatMap(({ trace }) => trace ?? []));
  const stacks = [...keys.get('stacks')];
  const counts = new Map(stacks.filter(([field]) => field.startsWith('#')));
  const ids = keys.members('stacks').filter((field) => !counts.has(field));
  yield* exactly('stacks', ids, [...uses.keys()]);
  yield* equals(
    'stacks',
    counts,
    [...uses].map(([id, count]) => [`#${id}`, count]),
  );
}

/** The id that a sender gave, where tokens are `<serial> <id>`. */
export const idOf = (token: string) => /^\S+ (.*)$/s.exec(token)?.[1];

/** How keys and ids are written where they start a member. */
export const withLength = (name: string) => `${name.length}:${name}`;

/** An index that finds tokens by id must have exactly `tokens`. */
export function checkIndex(keys: Keys, name: 'taken' | 'buried', tokens: string[]): Faults {
  const entries = tokens.map((token) => {
    const id = idOf(token);
    return id === undefined ? token : withLength(id) + token.slice(0, token.indexOf(' '));
  });
  return exactly(name, keys.members(name), entries);
}

/** Each delayed send to a stream or a list has a time and a payload. */
export function checkDelayedSends(keys: Keys): Faults {
  return exactly('payloads', keys.members('payloads'), keys.members('schedule'));
}
