import { checkDelayedSends, checkLedger, Places } from './ledger.js';
import { covers, equals, type Faults } from './rules.js';
import type { Keys, QueueKeys } from './snapshot.js';

const LEDGER_CONSUMER = 'mq:ledger';

/** A stream, with the ledger of each of its groups. */
export function* checkStream(keys: QueueKeys): Faults {
  yield* checkDelayedSends(keys);
  const pending = keys.byName.get('queue')?.pending ?? new Map<string, Map<string, string>>();
  for (const name of new Set([...keys.groups.keys(), ...pending.keys()]))
    for (const fault of checkGroup(keys.group(name), pending.get(name) ?? new Map()))
      yield `in the group "${name}", ${fault}`;
}

function* checkGroup(keys: Keys, pending: Map<string, string>): Faults {
  const pendingUnder = (isOwner: (consumer: string) => boolean) =>
    [...pending].filter(([, consumer]) => isOwner(consumer)).map(([id]) => id);
  const lanes = readLanes(keys);
  const places = new Places(keys);
  // Other programs may claim any entry, so only what our own workers have pending counts as a place.
  places.add(
    'pending',
    pendingUnder((consumer) => keys.get('workers').has(consumer)),
  );
  places.add('rewound', keys.members('rewound'));
  places.add(
    'lanes',
    [...lanes.values()].flatMap(({ next }) => next || []),
  );

  yield* checkLedger(keys, places);
  yield* covers('bodies', keys.members('bodies'), places.in('dead', 'rewound'));
  // No worker takes over from the ledger's consumer, so only the ledger can bring its entries back.
  const followed = new Set(places.in('held', 'due', 'lanes'));
  for (const id of pendingUnder((consumer) => consumer === LEDGER_CONSUMER))
    if (!followed.has(id)) yield `"${id}" is pending, but not held, due or in a lane`;
  yield* checkLanes(keys, lanes, places);
}

type Lanes = Map<string, { next: string; key: string }>;

const isLink = (field: string) => field !== 'behind' && !field.startsWith('tail ');

function readLanes(keys: Keys): Lanes {
  const lanes: Lanes = new Map();
  for (const [token, link] of keys.get('lanes')) {
    const [, next, key] = /^(\S*) (.*)$/s.exec(link) ?? [];
    if (isLink(token)) lanes.set(token, { next: next!, key: key! });
  }
  return lanes;
}

/** Each key has one chain, which leads from a head that is held or due to its tail. */
function* checkLanes(keys: Keys, lanes: Lanes, places: Places): Faults {
  const followers = new Set(places.in('lanes'));
  const runnable = new Set(places.in('held', 'due'));
  const unreached = new Set(lanes.keys());
  const summary = new Map<string, string | number>();
  for (const [head, { key }] of lanes) {
    if (followers.has(head)) continue;
    if (!runnable.has(head)) yield `"${head}" heads a lane, but is not held or due`;
    if (summary.has(`tail ${key}`)) yield `the key "${key}" has two lanes`;
    for (let token = head; token !== ''; token = lanes.get(token)!.next) {
      if (lanes.get(token)?.key !== key || !unreached.delete(token)) {
        yield `the lane of "${key}" breaks at "${token}"`;
        break;
      }
      summary.set(`tail ${key}`, token);
    }
  }
  for (const token of unreached) yield `"${token}" is in a lane, but behind no head`;
  if (followers.size > 0) summary.set('behind', followers.size);
  yield* equals('lanes', new Map([...keys.get('lanes')].filter(([at]) => !isLink(at))), summary);
}
