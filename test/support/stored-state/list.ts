import { checkDelayedSends, checkLedger, Places } from './ledger.js';
import { covers, type Faults } from './rules.js';
import type { Keys } from './snapshot.js';

/** An item leaves its list when it is fetched, so from then on the ledger has the only copy. */
export function* checkList(keys: Keys): Faults {
  const places = new Places(keys);
  yield* checkLedger(keys, places);
  yield* covers('bodies', keys.members('bodies'), places.in('due', 'dead'));
  yield* checkDelayedSends(keys);
}
