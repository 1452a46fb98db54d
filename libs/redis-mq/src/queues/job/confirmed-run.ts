import type { Ledger } from '../../engine/ledger/ledger.js';
import { isTransient, mayHaveRun } from '../../redis/errors.js';
import type { Lua } from '../../redis/lua-file.js';
import type { Argument } from '../../redis/shared-connection.js';
import { within } from '../../support/clock.js';
import { RetryLoop } from '../../support/retry-loop.js';

interface Call {
  /** Starts the message of a failure, before the queue's name. */
  readonly verb: string;
  readonly timeout: number;
  /** The sends that it must not overtake. */
  readonly after: Promise<void>;
  /** Whether it may be tried again when it may have run. */
  readonly isRepeatable: boolean;
}

/** Runs a script for a user's call, and waits out an outage as a send does. */
export async function runConfirmed<Reply>(
  ledger: Ledger,
  script: Lua,
  args: Argument[],
  { verb, timeout, after, isRepeatable }: Call,
): Promise<Reply> {
  let failure: Error | undefined;
  let isLate = false;
  const mayRetry = (error: unknown): boolean =>
    isTransient((failure = error as Error)) && !isLate && (isRepeatable || !mayHaveRun(error));
  const attempt = async (): Promise<[Reply] | undefined> =>
    isLate ? undefined : [await ledger.run<Reply>(script, args)];
  const running = after.then(() => RetryLoop.until(attempt, mayRetry));
  const reply = await within(timeout, running).catch(async (error: unknown) => {
    if (!isTransient(error)) throw await ledger.queue.explain(error);
  });
  isLate = true;
  if (reply) return reply[0];
  const cause = failure?.message ?? `no answer within ${timeout} ms`;
  throw new Error(`${verb} "${ledger.queue.name}" was not confirmed: ${cause}.`);
}
