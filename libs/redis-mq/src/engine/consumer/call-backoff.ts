import { inspect } from 'node:util';
import { inCleanContext } from '../../support/clean-context.js';
import { type Clock, within } from '../../support/clock.js';

/** The message keeps its slot while its backoff function runs, so one that hangs is given up on. */
const BACKOFF_TIMEOUT = 5_000;

/** The delay that a user's backoff function gives, if any. Rejects if it throws, hangs or gives anything else. */
export async function callBackoff(
  backoff: () => unknown,
  clock: Clock,
): Promise<number | undefined> {
  const ask = async (): Promise<{ delay: unknown }> => ({ delay: await inCleanContext(backoff) });
  const answer = await within(BACKOFF_TIMEOUT, ask(), clock);
  if (!answer) throw new Error(`It gave no delay within ${BACKOFF_TIMEOUT} ms`);
  const { delay } = answer;
  if (delay === undefined) return delay;
  if (typeof delay === 'number' && Number.isFinite(delay) && delay >= 0) return delay;
  const advice = delay === -1 ? '. To stop retrying, throw UnrecoverableError in the handler' : '';
  throw new Error(`It must give a number from 0 up, not ${inspect(delay, { depth: -1 })}${advice}`);
}
