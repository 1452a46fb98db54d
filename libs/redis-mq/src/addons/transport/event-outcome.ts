import { BadRequestException } from '@nestjs/common';
import { type MessageHandler, RpcException } from '@nestjs/microservices';
import { fromEvent, isObservable, lastValueFrom, of, takeUntil } from 'rxjs';
import { InvalidPayloadError, UnrecoverableError } from '../../message/errors.js';
import { afterGuard } from '../../nest/refusals.js';
import { watchThrown } from './nest-hooks.js';
import type { RedisStreamsContext } from './redis-streams.context.js';

/** For each event that is running, the function that makes it wait for one more handler. */
const followers = new WeakMap<object, (result: unknown) => void>();

/**
 * Lets `runEvent` await each handler of a pattern by itself. Earlier releases of Nest 11 end their
 * join as soon as one handler completes empty, which would acknowledge the event under the others.
 */
export function separateHandlers(handler: MessageHandler): void {
  const { next } = handler;
  if (!next) return;
  separateHandlers(next);
  handler.next = async (...args) => {
    const follow = followers.get(args.at(-1));
    if (!follow) return next(...args);
    follow(next(...args));
    return of(undefined);
  };
}

/**
 * Runs the handlers of an event to their end, and rejects with what they threw.
 * Filters only observe: if one could swallow the error, a failed event would be acknowledged.
 */
export async function runEvent(run: () => unknown, context: RedisStreamsContext): Promise<void> {
  const thrown = watchThrown(context);
  const faults: unknown[] = [];
  const running: Promise<unknown>[] = [];
  const follow = (result: unknown): void =>
    void running.push(toEnd(result, context).catch((error: unknown) => faults.push(error)));
  followers.set(context, follow);
  follow(run());
  // A request-scoped handler adds the next one while it is awaited.
  for (const handler of running) await handler;

  const failures = thrown.length > 0 ? thrown : faults;
  if (failures.length === 0) return;
  // One handler that gives up must not cost another its retries.
  const errors = failures.map(markRefusal);
  throw errors.find((error) => !(error instanceof UnrecoverableError)) ?? errors[0];
}

async function toEnd(pending: unknown, context: RedisStreamsContext): Promise<void> {
  const result = await pending;
  if (!isObservable(result)) return;
  const { signal } = context.getMessage();
  signal.throwIfAborted();
  await lastValueFrom(result.pipe(takeUntil(fromEvent(signal, 'abort'))), { defaultValue: 0 });
}

/** A guard's `false` and `ValidationPipe`'s list of faults would only be repeated. */
function markRefusal(error: unknown): unknown {
  if (error instanceof RpcException && error.message === 'Forbidden resource') {
    return afterGuard(error);
  }
  if (!(error instanceof BadRequestException)) return error;
  const { message } = error.getResponse() as { message?: unknown };
  if (!Array.isArray(message)) return error;
  return new InvalidPayloadError('A pipe refused the payload', message.join('; '), {
    cause: error,
  });
}
