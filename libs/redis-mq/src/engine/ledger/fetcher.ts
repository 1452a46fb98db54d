import type { Content } from '../../message/message.js';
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
}

/** What one fetch brought. */
export interface FetchResult {
  deliveries: LedgerDelivery[];
  paused: boolean;
  /** Milliseconds until a message is due again, or -1. */
  dueIn: number;
  /** Messages that were due again but had been deleted from their queue. */
  trimmed: number;
  /** How to learn of new messages. Unset if there may be some now. */
  wait?: Wait;
}

/** What is particular to fetching new messages from one kind of queue. */
export interface Fetcher {
  readonly ledger: Ledger;
  /** Set where Redis forgets a message as soon as it is fetched. */
  readonly isAtMostOnce?: boolean;
  /** Readies the structure. Runs again whenever Redis has forgotten the worker. */
  prepare?(): Promise<void>;
  /** @param mustAskLedger Set when the ledger may have messages that go before new ones. */
  fetch(worker: string, count: number, mustAskLedger: boolean): Promise<FetchResult>;
  /** Housekeeping. Gives how many messages it adopted from consumers with no heartbeat. */
  tidy?(mayAdopt: boolean): Promise<number>;
}

/** What the ledger knows of a message that has had trouble. */
interface MessageRecord {
  attempts?: number;
  crashes?: number;
  blame?: number;
  redriven?: boolean;
}

type Again = [token: Buffer, record: Buffer, message: Content];
type FetchReply<Fresh> = [
  paused: number,
  dueIn: number,
  trimmed: number,
  again: Again[],
  fresh?: Fresh,
];

/** Runs lua/fetch.lua, and leaves what the structure fetched for its fetcher to add. */
export async function fetchFromLedger<Fresh>(
  ledger: Ledger,
  worker: string,
  args: [count: number, own?: Argument],
): Promise<[FetchResult, Fresh | undefined]> {
  const [paused, dueIn, trimmed, again, fresh] = await ledger.run<FetchReply<Fresh>>(
    lua.fetch,
    args as Argument[],
    worker,
  );
  const deliveries = again.map(([token, record, message]): LedgerDelivery => {
    const {
      attempts = 0,
      crashes,
      blame = 0,
      redriven,
    } = JSON.parse(record.toString()) as MessageRecord;
    return {
      ...firstDelivery(ledger, token.toString(), ledger.contentOf(message), 'again'),
      attempt: attempts + 1,
      crash: crashes ? { count: crashes, isPoison: blame >= 2 } : undefined,
      isRedriven: redriven,
    };
  });
  return [{ deliveries, paused: paused === 1, dueIn, trimmed }, fresh];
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
