import { fromEvent, isObservable, lastValueFrom, map, takeUntil } from 'rxjs';
import { isThenable } from '../message/schema.js';

/**
 * Gives the last value of an Observable, or of a promise of one, and unsubscribes on abort. An empty one gives
 * `undefined`. Any other value passes, with no promise made for it.
 */
export function lastValueOf(result: unknown, context: { readonly signal: AbortSignal }): unknown {
  if (isThenable(result))
    return Promise.resolve(result).then((value) => lastValueOf(value, context));
  if (!isObservable(result)) return result;
  const { signal } = context;
  signal.throwIfAborted();
  const aborted = fromEvent(signal, 'abort').pipe(map(() => signal.throwIfAborted()));
  return lastValueFrom(result.pipe(takeUntil(aborted)), { defaultValue: undefined });
}
