import { fromEvent, isObservable, lastValueFrom, map, takeUntil } from 'rxjs';

/** Waits for an Observable to complete, even empty, and unsubscribes on abort. Other values pass. */
export function lastValueOf(result: unknown, context: { readonly signal: AbortSignal }): unknown {
  if (!isObservable(result)) return result;
  const { signal } = context;
  const aborted = fromEvent(signal, 'abort').pipe(map(() => signal.throwIfAborted()));
  return lastValueFrom(result.pipe(takeUntil(aborted)), { defaultValue: undefined });
}
