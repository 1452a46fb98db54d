import { Observable, type Observer, type OperatorFunction, Subscription } from 'rxjs';
import { inCleanContext } from '../support/clean-context.js';

/**
 * An Observable whose observers cannot crash the process, through any `pipe`.
 * RxJS would throw an observer's error again from a timer, where nothing can catch it.
 */
export function guarded<Value>(
  source: Observable<Value>,
  report: (error: unknown) => void,
): Observable<Value> {
  type Listener = Partial<Observer<Value>> | Observer<Value>['next'] | null;

  const subscribe = (
    listener?: Listener,
    error?: Observer<Value>['error'],
    complete?: () => void,
  ): Subscription => {
    // Such a listener is an operator, which handles its own errors and ends its own subscription.
    if (listener instanceof Subscription)
      return source.subscribe(listener as Partial<Observer<Value>>);
    const observer =
      typeof listener === 'object' && listener ? listener : { next: listener, error, complete };
    let hasFailed = false;
    // An observer is reported only once, since the report is itself a value that it may fail on.
    const fail = (cause: unknown): void => {
      if (!hasFailed) report(cause);
      hasFailed = true;
    };
    const safely = (call: () => unknown): void =>
      void new Promise((resolve) => resolve(inCleanContext(call))).catch(fail);
    return source.subscribe({
      next: (value) => safely(() => observer.next?.(value)),
      error: (cause) => safely(() => (observer.error ? observer.error(cause) : fail(cause))),
      complete: () => safely(() => observer.complete?.()),
    });
  };
  const pipe = (...operators: OperatorFunction<unknown, unknown>[]): Observable<unknown> =>
    guarded(
      operators.reduce<Observable<unknown>>((piped, operator) => operator(piped), source),
      report,
    );

  return Object.assign(new Observable<Value>(), { subscribe, pipe }) as Observable<Value>;
}
