import { callSync } from '../../support/clean-context.js';
import { PostponeError, UnrecoverableError } from '../../message/errors.js';
import type { Backoff } from './handler-options.js';
import type { Delivery, Outcome } from './source.js';

/** The options that say how often and when to try again. */
export interface RetryPolicy {
  readonly attempts: number;
  readonly backoff: Backoff;
}

const DEFAULT_FIRST_DELAY = 1_000;
const LONGEST_DELAY = 5 * 60_000;

/**
 * What becomes of a message whose handler failed.
 * @param random From 0 to 1. It spreads out messages that failed together.
 */
export function decide(
  error: Error,
  attempt: number,
  policy: RetryPolicy,
  random: number,
): Extract<Outcome, { type: 'retry' | 'postpone' | 'dead-letter' }> {
  if (error instanceof PostponeError) return { type: 'postpone', delay: error.delay };
  if (isLastFailure(error, attempt, policy)) {
    return { type: 'dead-letter', attempts: attempt, error };
  }
  const { backoff } = policy;
  const delay =
    typeof backoff === 'number'
      ? doubling(backoff, attempt, random)
      : (askUser(backoff, attempt, error) ?? doubling(DEFAULT_FIRST_DELAY, attempt, random));
  return { type: 'retry', delay, error };
}

export function isLastFailure(error: Error, attempt: number, { attempts }: RetryPolicy): boolean {
  return error instanceof UnrecoverableError || attempt >= attempts;
}

/** Jitter only adds, up to a quarter, so that a retry never comes before the delay asked for. */
function doubling(first: number, attempt: number, random: number): number {
  const delay = first * 2 ** Math.min(attempt - 1, 32) * (1 + random / 4);
  return Math.ceil(Math.min(delay, Math.max(first, LONGEST_DELAY)));
}

/** A broken backoff function must cost neither the message nor a hot loop. */
function askUser(
  backoff: Exclude<Backoff, number>,
  attempt: number,
  error: Error,
): number | undefined {
  try {
    const delay = callSync(() => backoff(attempt, error));
    return Number.isFinite(delay) && delay >= 0 ? delay : undefined;
  } catch {
    return undefined;
  }
}

/**
 * How to treat a message that a dead worker held.
 *
 * One crash says little, since a worker holds many messages. After two, or with no attempt to
 * spare, the message runs isolated. Only a crash during such a run can dead-letter it.
 */
export function afterCrash(
  { crash, attempt }: Delivery,
  { attempts }: RetryPolicy,
): 'run' | 'isolate' | 'dead-letter' {
  if (!crash) return 'run';
  if (crash.isPoison && attempt > attempts) return 'dead-letter';
  return crash.count >= 2 || attempt >= attempts ? 'isolate' : 'run';
}
