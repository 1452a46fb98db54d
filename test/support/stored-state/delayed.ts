import { checkIndex, checkLedger, idOf, Places } from './ledger.js';
import { covers, type Faults, within } from './rules.js';
import type { Keys } from './snapshot.js';

/** A member leaves its set when it is fetched, and is then found by its id through an index. */
export function* checkDelayedSet(keys: Keys): Faults {
  const places = new Places(keys);
  yield* checkLedger(keys, places);
  yield* covers('bodies', keys.members('bodies'), places.in('due', 'dead'));
  // A member with no payload is its own payload.
  yield* within('payloads', keys.members('payloads'), keys.members('queue'));
  const unfinished = places.in('held', 'due').filter((token) => idOf(token) !== undefined);
  yield* checkIndex(keys, 'taken', unfinished);
  yield* checkIndex(keys, 'buried', places.in('dead'));
}
