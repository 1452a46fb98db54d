import { isTransient, mayHaveRun } from '../../redis/errors.js';
import type { Lua } from '../../redis/script.js';
import type { Argument } from '../../redis/shared-connection.js';
import { within } from '../../support/clock.js';
import { RetryLoop } from '../../support/retry-loop.js';
import type { Ledger } from './ledger.js';

export interface Call {
  /** Starts the message of a failure, before the queue's name. */
  readonly verb: string;
  readonly timeLeft: number;
  /** Whether it may be tried again when it may have run. */
  readonly isRepeatable: boolean;
}

const UNANSWERED = 'no answer within sendTimeout';
const UNSENT = 'the calls before it took all of sendTimeout';

/** Runs a script for a user's call, and waits out an outage as a send does. */
export function runConfirmed<Reply>(
  ledger: Ledger,
  script: Lua,
  args: Argument[],
  call: Call,
): Promise<Reply> {
  return confirmed(ledger, () => ledger.run<Reply>(script, args), call);
}

/** The same for work of several commands. */
export async function confirmed<Reply>(
  ledger: Ledger,
  work: () => Promise<Reply>,
  { verb, timeLeft, isRepeatable }: Call,
): Promise<Reply> {
  let failure: Error | undefined;
  let isLate = timeLeft <= 0;
  const mayRetry = (error: unknown): boolean => {
    failure = error as Error;
    return isTransient(error) && !isLate && (isRepeatable || !mayHaveRun(error));
  };
  const attempt = async (): Promise<[Reply] | undefined> => (isLate ? undefined : [await work()]);
  const running = RetryLoop.until(attempt, mayRetry);
  const reply = await within(timeLeft, running).catch(async (error: unknown) => {
    if (!isTransient(error)) throw await ledger.queue.explain(error);
  });
  isLate = true;
  if (reply) return reply[0];
  const cause = failure?.message.replace(/\.$/, '') ?? (timeLeft > 0 ? UNANSWERED : UNSENT);
  throw new Error(`${verb} "${ledger.queue.name}" was not confirmed: ${cause}.`);
}
