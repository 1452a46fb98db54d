import { BadRequestException } from '@nestjs/common';
import type { MessageHandler } from '@nestjs/microservices';
import { of } from 'rxjs';
import { isUnrecoverable } from '../../message/errors.js';
import { isGuardDenial, watchThrown } from '../../nest/internals/transport.js';
import { lastValueOf } from '../../nest/last-value.js';
import { afterGuard, afterPipe, faultsOf } from '../../nest/refusals.js';
import type { RedisStreamsContext } from './redis-streams.context.js';

/** For each event that is running, the function that makes it wait for one more handler. */
const trackers = new WeakMap<object, (result: unknown) => void>();

/**
 * Lets `runEvent` await each handler of a pattern by itself. Earlier releases of Nest 11 end their
 * join as soon as one handler completes empty, which would acknowledge the event under the others.
 */
export function separateHandlers(handler: MessageHandler): void {
  const { next } = handler;
  if (!next) return;
  separateHandlers(next);
  handler.next = async (...args) => {
    const track = trackers.get(args.at(-1));
    if (!track) return next(...args);
    track(next(...args));
    return of(undefined);
  };
}

/**
 * Runs the handlers of an event to their end, and rejects with what they threw.
 * Filters only observe: if one could swallow the error, a failed event would be acknowledged.
 */
export async function runEvent(run: () => unknown, context: RedisStreamsContext): Promise<void> {
  const thrown = watchThrown(context, () => context.getMessage().signal.aborted);
  const faults: unknown[] = [];
  const running: Promise<unknown>[] = [];
  const finish = async (result: unknown): Promise<unknown> =>
    await lastValueOf(result, context.getMessage());
  const track = (result: unknown): void =>
    void running.push(finish(result).catch((error: unknown) => faults.push(error)));
  trackers.set(context, track);
  track(run());
  // A request-scoped handler adds the next one while it is awaited.
  for (const handler of running) await handler;

  const failures = thrown.length > 0 ? thrown : faults;
  if (failures.length === 0) return;
  // One handler that gives up must not cost another its retries.
  const errors = failures.map(classify);
  throw errors.find((error) => !isUnrecoverable(error)) ?? errors[0];
}

/**
 * A guard's `false` and `ValidationPipe`'s list of faults would only recur. Nest does not say which
 * step threw any other error, so those are retried.
 */
function classify(error: unknown): unknown {
  if (isGuardDenial(error)) return afterGuard(error);
  return error instanceof BadRequestException && faultsOf(error) ? afterPipe(error) : error;
}
