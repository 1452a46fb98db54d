import {
  filter,
  from,
  fromEvent,
  isObservable,
  lastValueFrom,
  map,
  type Observable,
  takeUntil,
} from 'rxjs';
import { JobCancelledError } from '../message/errors.js';
import { isThenable } from '../message/schema.js';

/**
 * Gives the last value of an Observable, or of a promise of one, and unsubscribes on abort. An empty one gives
 * `undefined`. Any other value passes, with no promise made for it.
 * @param outlastsCancel Set for what surrounds a handler, since the handler decides how a cancelled job ends.
 */
export function lastValueOf(
  result: unknown,
  context: { readonly signal: AbortSignal },
  outlastsCancel: boolean = false,
): unknown {
  if (isThenable(result))
    return Promise.resolve(result).then((value) => lastValueOf(value, context, outlastsCancel));
  if (!isObservable(result)) return result;
  const values = untilAborted(result, context.signal, outlastsCancel);
  return lastValueFrom(values, { defaultValue: undefined });
}

/** Fails with the reason of an abort. A cancelled job may still return a result, so one that is ready at once passes. */
export function untilAborted(
  source: Observable<unknown>,
  signal: AbortSignal,
  outlastsCancel: boolean = false,
): Observable<unknown> {
  const isCancel = (): boolean => signal.reason instanceof JobCancelledError;
  if (!isCancel()) signal.throwIfAborted();
  const aborts: Observable<unknown> = signal.aborted
    ? from(Promise.resolve())
    : fromEvent(signal, 'abort');
  const failure = aborts.pipe(
    filter(() => !(outlastsCancel && isCancel())),
    map(() => signal.throwIfAborted()),
  );
  return source.pipe(takeUntil(failure));
}
