import type { Outcome } from '../consumer/source.js';
import { errorForStorage } from '../message/error-text.js';
import { reasonOf } from '../message/reason.js';
import type { Argument } from '../redis/link.js';
import { pack } from '../redis/packed-fields.js';
import type { Loan } from './reader.js';

/** Some 30,000 years. A due time must fit a `Date`, and an integer reply from Lua. */
const LONGEST_DELAY = 1e15;

/** An outcome as the six arguments that lua/settle.lua reads. */
export function argumentsOf({ token, origin, content }: Loan, outcome: Outcome): Argument[] {
  if (outcome.type !== 'dead-letter') {
    const delay = 'delay' in outcome ? wholeDelay(outcome.delay) : 0;
    return [outcome.type, token, delay, 'error' in outcome ? reasonOf(outcome.error) : '', '', ''];
  }
  const { message, stack } = errorForStorage(outcome.error);
  return [
    origin === 'unheld' ? 'dead-letter-unheld' : outcome.type,
    token,
    outcome.attempts,
    message,
    stack,
    // The ledger has the body of anything but a stream entry, which may be trimmed at any time.
    Array.isArray(content) ? pack(content) : '',
  ];
}

/** A delay that Lua refused would fail its batch on every try, and hold up all later outcomes. */
function wholeDelay(delay: number): number {
  return typeof delay === 'number' && delay > 0 ? Math.ceil(Math.min(delay, LONGEST_DELAY)) : 0;
}
