import { Timer } from './clock.js';
import { nextTick } from './real-time.js';

/** Milliseconds before another try: quick at first, then slow enough to be no load. */
export function retryDelay(failures: number): number {
  return Math.min(25 * 2 ** failures, 400);
}

export interface RetryLoopOptions {
  /** Called for each failed try. */
  readonly onFailure?: (error: unknown) => void;
  /** Defers the start, so that calls made together share one run. Default: `nextTick`. */
  readonly defer?: (start: () => void) => void;
}

/** Runs a step when asked, never two at once, and repeats one that throws until it succeeds. */
export class RetryLoop {
  /** What the last try threw, until one succeeds. */
  failure: unknown;
  private state: 'idle' | 'deferred' | 'running' | 'backing off' | 'closed' = 'idle';
  private isWanted = false;
  private failures = 0;
  private readonly timer = new Timer(() => (this.retryNow(), this.run()));

  constructor(
    private readonly step: () => Promise<unknown>,
    private readonly options: RetryLoopOptions = {},
  ) {}

  /** Gives what `work` does, and repeats it for as long as `mayRetry` says. */
  static until<Result>(
    work: () => Promise<Result>,
    mayRetry: (error: unknown) => boolean,
  ): Promise<Result> {
    return new Promise((resolve, reject) => {
      const step = (): Promise<void> =>
        work().then(resolve, (error: Error) =>
          mayRetry(error) ? Promise.reject(error) : reject(error),
        );
      new RetryLoop(step).run();
    });
  }

  /** Whether a run is set for later. */
  get isScheduled(): boolean {
    return this.timer.isSet;
  }

  get isDeferred(): boolean {
    return this.state === 'deferred';
  }

  /** Runs the step soon, or once more after the run under way. */
  run(): void {
    this.isWanted = true;
    if (this.state !== 'idle') return;
    this.state = 'deferred';
    (this.options.defer ?? nextTick)(this.startNow);
  }

  /** Starts a run that is deferred, if there is one. */
  readonly startNow = (): void => {
    if (this.state === 'deferred') void this.attempt();
  };

  runWithin(delay: number): void {
    if (this.state !== 'closed') this.timer.fireWithin(delay);
  }

  /** Ends the wait after a failure. */
  retryNow(): void {
    if (this.state !== 'backing off') return;
    this.timer.clear();
    this.state = 'idle';
    this.run();
  }

  close(): void {
    this.state = 'closed';
    this.timer.clear();
  }

  private async attempt(): Promise<void> {
    this.state = 'running';
    this.isWanted = false;
    try {
      await this.step();
    } catch (error) {
      if (this.state !== 'running') return;
      this.state = 'backing off';
      this.failure = error;
      this.timer.fireWithin(retryDelay(this.failures++));
      return this.options.onFailure?.(error);
    }
    this.failures = 0;
    this.failure = undefined;
    if (this.state === 'running') this.state = 'idle';
    if (this.isWanted) this.run();
  }
}
