import type { Content } from '../../message/message.js';
import type { Check } from '../../redis/lookout.js';
import type { Argument } from '../../redis/shared-connection.js';
import type { Wait } from '../../redis/waiter.js';
import type { Bagged } from '../../support/bag.js';
import type { Delivery } from '../consumer/source.js';
import type { Ledger } from './ledger.js';
import * as lua from './lua.generated.js';

/** A delivery from a durable queue. */
export interface LedgerDelivery extends Delivery, Bagged {
  /** `new` from the structure, `again` from the ledger, or `unheld`: Redis does not follow it. */
  readonly origin: 'new' | 'again' | 'unheld';
  /** Set where this message, unlike others of its queue, must never run in two places at once. */
  readonly isExclusive?: boolean;
}

/** What one fetch brought. */
export interface FetchResult {
  deliveries: LedgerDelivery[];
  paused: boolean;
  /** Milliseconds until a message is due again, or -1. */
  dueIn: number;
  /** Messages that were due again but had been deleted from their queue. */
  trimmed: number;
  /** Messages that Redis has dropped for their `ttl`. */
  expired?: number;
  /** How to learn of new messages. Unset if there may be some now. */
  wait?: Wait;
  /** Why the queue is held up, for the log. */
  notice?: string;
}

/** Makes a call, and gives it any successes that it is to store in the same round trip. */
export type Carry = <Reply>(call: (...successes: string[]) => Promise<Reply>) => Promise<Reply>;

/** What is particular to fetching new messages from one kind of queue. */
export interface Fetcher {
  readonly ledger: Ledger;
  /** Set where Redis forgets a message as soon as it is fetched. */
  readonly isAtMostOnce?: boolean;
  /** Set where a message must never run in two places at once. */
  readonly isExclusive?: boolean;
  /** Set where a success readies another message, and `fetch` takes `carry` to do both in one call. */
  readonly carriesSuccesses?: boolean;
  /** Set where a fetch is the start of a message, which can then be exclusive by itself, or be cancelled. */
  readonly startsMessages?: boolean;
  /** Set where a message can come that ends no wait. It is looked for this often. */
  readonly pollInterval?: number;
  /** Where a handler can choose in which order it reads: its choice, for the admin to follow. */
  readonly order?: string;
  /** The most that a worker should hold, where it can choose. */
  readonly mostHeld?: number;
  /** What shows, while the worker rests, that its last fetch would still find nothing. */
  checks?(): Check[];
  /** Readies the structure. Runs again whenever Redis has forgotten the worker. */
  prepare?(): Promise<void>;
  /** @param mustAskLedger Whether a message is known to be due again. */
  fetch(worker: string, count: number, mustAskLedger: boolean, carry?: Carry): Promise<FetchResult>;
  /** Housekeeping. Gives how many messages it adopted from consumers with no heartbeat. */
  tidy?(mayAdopt: boolean): Promise<number>;
}

/** What the ledger knows of a message that failed, was postponed or redriven, or whose worker died. */
interface MessageRecord {
  attempts?: number;
  /** Those of the attempts that were not its own failures. */
  excused?: number;
  crashes?: number;
  whileIsolated?: number;
  redriven?: boolean;
}

type FetchReply<Fresh> = [
  state: Buffer,
  dueIn: number,
  trimmed: number,
  again: (Content | null)[],
  fresh?: Fresh,
];

const FULL = {
  wait: 1_000,
  notice:
    'Redis is at its maxmemory, and failures have used up the room beyond it. Messages wait, but for one now and then to see whether it succeeds.',
};

/** Runs lua/fetch.lua. Also gives what the structure fetched, for its fetcher to add, and whether it has more. */
export async function fetchFromLedger<Fresh>(
  ledger: Ledger,
  worker: string,
  args: [count: number, own?: Argument],
  carry: Carry = (call) => call(),
): Promise<[FetchResult, Fresh | undefined, boolean]> {
  const [stopped, dueIn, trimmed, again, fresh] = await carry((...successes) =>
    ledger.run<FetchReply<Fresh>>(lua.fetch, [...(args as Argument[]), ...successes], worker),
  );
  const state = stopped.toString();
  const result: FetchResult = {
    deliveries: [],
    paused: state === 'paused',
    dueIn,
    trimmed,
    expired: 0,
    wait: undefined,
    notice: undefined,
  };
  for (let at = 0; at < again.length; at += 3)
    result.deliveries.push(deliveryAt(ledger, again, at, 'again'));
  return [state === 'full' ? { ...result, ...FULL } : result, fresh, state === 'more'];
}

/** Reads one of a flat list of (token, record or nothing, message). */
export function deliveryAt(
  ledger: Ledger,
  list: (Content | null)[],
  at: number,
  origin: LedgerDelivery['origin'],
): LedgerDelivery {
  const [token, record, content] = [
    String(list[at]),
    list[at + 1],
    ledger.contentOf(list[at + 2]!),
  ];
  return record
    ? withRecord(firstDelivery(ledger, token, content, 'again'), String(record))
    : firstDelivery(ledger, token, content, origin);
}

function withRecord(delivery: LedgerDelivery, record: string): LedgerDelivery {
  const {
    attempts = 0,
    excused,
    crashes,
    whileIsolated = 0,
    redriven,
  } = JSON.parse(record) as MessageRecord;
  const crash = crashes ? { count: crashes, whileIsolated } : undefined;
  return Object.assign(delivery, { attempt: attempts + 1, excused, crash, isRedriven: redriven });
}

/** A message on its first delivery. */
export function firstDelivery(
  ledger: Ledger,
  token: string,
  content: Content,
  origin: LedgerDelivery['origin'] = 'new',
): LedgerDelivery {
  const source = ledger.queue.name;
  return {
    id: ledger.idOf(token),
    source,
    content,
    attempt: 1,
    crash: undefined,
    token,
    origin,
    place: -1,
  };
}
