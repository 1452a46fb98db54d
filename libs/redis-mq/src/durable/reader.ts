import type { Delivery } from '../consumer/source.js';
import type { Bagged } from '../message/bag.js';
import type { Content } from '../message/message.js';
import type { Argument } from '../redis/link.js';
import type { Wait } from '../redis/waiter.js';
import type { Ledger } from './ledger.js';

/** A delivery from a durable queue. */
export interface Loan extends Delivery, Bagged {
  /** `new` from the structure, `again` from the ledger, or `unheld`: read with NOACK. */
  readonly origin: 'new' | 'again' | 'unheld';
}

/** What one take brought. */
export interface Haul {
  loans: Loan[];
  paused: boolean;
  /** Milliseconds until a message is due again, or -1. */
  dueIn: number;
  /** Messages that were due again but had been trimmed from their stream. */
  trimmed: number;
  /** How to learn of new messages. Unset if there may be some now. */
  wait?: Wait;
}

/** What is particular to taking new messages from one Redis structure. */
export interface Reader {
  readonly ledger: Ledger;
  /** Readies the structure. Runs again whenever Redis has forgotten the worker. */
  prepare?(): Promise<void>;
  /** @param mustAskLedger Set when the ledger may have messages that go before new ones. */
  take(worker: string, count: number, mustAskLedger: boolean): Promise<Haul>;
  /** Housekeeping. Gives how many messages it adopted from consumers with no heartbeat. */
  tidy?(mayAdopt: boolean): Promise<number>;
  /** A delayed send into the structure is due in this many ms. */
  expectScheduled?(dueIn: number): void;
}

type Again = [
  token: Buffer,
  attempts: number,
  crashes: number,
  guilty: number,
  redriven: number,
  message: Content,
];
type TakeReply<Fresh> = [
  paused: number,
  dueIn: number,
  trimmed: number,
  again: Again[],
  fresh?: Fresh,
];

/** Runs lua/take.lua, and leaves what the structure took for its reader to add. */
export async function takeFromLedger<Fresh>(
  ledger: Ledger,
  worker: string,
  args: [count: number, ...own: Argument[]],
): Promise<[Haul, Fresh | undefined]> {
  const [paused, dueIn, trimmed, again, fresh] = await ledger.run<TakeReply<Fresh>>(
    'take',
    worker,
    args,
  );
  const loans = again.map(([name, attempts, crashes, guilty, redriven, message]): Loan => {
    const token = name.toString();
    return {
      id: ledger.idOf(token),
      source: ledger.name,
      content: ledger.contentOf(message),
      attempt: attempts + 1,
      crash: crashes > 0 ? { count: crashes, isGuilty: guilty === 1 } : undefined,
      isRedriven: redriven === 1,
      token,
      origin: 'again',
      place: -1,
    };
  });
  return [{ loans, paused: paused === 1, dueIn, trimmed }, fresh];
}

/** A message on its first delivery. */
export function firstLoan(
  ledger: Ledger,
  token: string,
  content: Content,
  origin: Loan['origin'] = 'new',
): Loan {
  const id = ledger.idOf(token);
  return {
    id,
    source: ledger.name,
    content,
    attempt: 1,
    crash: undefined,
    token,
    origin,
    place: -1,
  };
}
