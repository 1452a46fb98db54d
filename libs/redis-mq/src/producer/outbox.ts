import { Alarm, within } from '../message/clock.js';
import { ConfigurationError, SendError, toError } from '../message/errors.js';
import { Fifo } from '../message/fifo.js';
import {
  setTimeout,
  clearTimeout,
  nextTick,
  endOfTick,
  monotonicTime,
} from '../message/real-time.js';
import { isPassing, isRefusal, mayHaveRun, retryDelay } from '../redis/faults.js';
import type { Link } from '../redis/link.js';
import { Batch, type Receipt, Send } from './batch.js';
import type { Destination, Outgoing } from './writer.js';

/** How batches reach one key. */
export interface Route {
  readonly name: string;
  /** Whether delivering a batch again, under the same number, stores nothing twice. */
  readonly isRepeatable: boolean;
  /** Gives why a send may not go where it is addressed, or nothing. */
  check?: (destination: Destination) => Promise<Error | undefined> | undefined;
  deliver(batch: readonly Outgoing[], serial: number): Promise<Receipt[]>;
}

/**
 * The sends waiting for one key. Those made in one tick leave as one batch, and one batch is in
 * flight at a time, so they are stored in order. Each is settled by its deadline, and never sent
 * after that.
 */
export class Outbox {
  /** The last send added, which is settled after all the others. */
  newest: Promise<string | null> | undefined;
  private readonly waiting = new Fifo<Send>();
  private readonly deadlineAlarm = new Alarm(() => this.expire());
  private batch: Batch | undefined;
  private lastFailure: Error | undefined;
  private isRunning = false;
  private interruptPause: (() => void) | undefined;

  constructor(
    private readonly route: Route,
    private readonly link: Link,
    private readonly sendTimeout: number,
    private readonly onSettled: (message: Outgoing) => void,
    private readonly onIdle: () => void,
  ) {}

  add(destination: Destination, message: Outgoing): Promise<string | null> {
    if (!this.isRunning) {
      this.isRunning = true;
      nextTick(() => {
        void this.run();
        if (this.isRunning) this.watchDeadline();
      });
    }
    const deadline = message.deadline ?? monotonicTime() + this.sendTimeout;
    let send!: Send;
    this.newest = new Promise((resolve, reject) => {
      send = new Send(destination, message, deadline, resolve, reject, this.onSettled);
    });
    this.waiting.push(send);
    if (message.deadline !== undefined) void this.watchAlone(send, this.newest);
    return this.newest;
  }

  /** Rejects everything that has not been confirmed. */
  abandon(): void {
    this.fail(
      `The application shut down before Redis confirmed a send to "${this.route.name}".`,
      Infinity,
    );
    this.deadlineAlarm.clear();
  }

  private get oldest(): Send | undefined {
    return this.batch?.oldest ?? this.waiting.first;
  }

  private async run(): Promise<void> {
    for (let failures = 0; this.oldest;) {
      if (!this.link.isUp) {
        await this.link.connect();
        if (!this.link.isUp) await this.pause(failures++);
      } else if (await this.attempt()) {
        failures = 0;
        // Callers that were just answered send again in this tick, and so share the next batch.
        await endOfTick();
      } else {
        await this.pause(failures++);
      }
    }
    this.isRunning = false;
    this.batch = this.lastFailure = undefined;
    this.deadlineAlarm.clear();
    this.onIdle();
  }

  /** Resolves to `false` if the batch is to be tried again. */
  private async attempt(): Promise<boolean> {
    const { route } = this;
    if (this.batch?.isSpoiled) this.batch.fail(this.describeTimeout());
    const batch = (this.batch = this.batch?.oldest ? this.batch : new Batch(this.waiting));
    try {
      if (route.check) await batch.screen(route.check);
      if (!batch.oldest) return true;
      batch.confirm(await route.deliver(batch.leave(), batch.serial));
      this.lastFailure = undefined;
    } catch (thrown) {
      const error = (this.lastFailure = toError(thrown));
      batch.bounce(mayHaveRun(error));
      if (isPassing(error) && (route.isRepeatable || !batch.isUnsure)) return false;
      batch.fail(error instanceof ConfigurationError ? error : describeRefusal(route.name, error));
    }
    this.batch = undefined;
    return true;
  }

  /** The alarm goes by the oldest send, and this one may be due before it. */
  private async watchAlone(send: Send, settled: Promise<unknown>): Promise<void> {
    await within(
      send.deadline - monotonicTime(),
      settled.catch(() => {}),
    );
    if (send.isSettled) return;
    this.batch?.fail(this.describeTimeout(), send.deadline);
    send.settle(new SendError(this.describeTimeout(), false));
  }

  private expire(): void {
    this.fail(this.describeTimeout(), monotonicTime());
    this.watchDeadline();
  }

  private watchDeadline(): void {
    const now = monotonicTime();
    this.deadlineAlarm.ringWithin((this.oldest?.deadline ?? now + this.sendTimeout) - now);
  }

  private fail(reason: string, deadline: number): void {
    this.batch?.fail(reason, deadline);
    const error = new SendError(reason, false);
    while (this.waiting.first && this.waiting.first.deadline <= deadline)
      this.waiting.shift()!.settle(error);
    if (!this.oldest) this.interruptPause?.();
  }

  private describeTimeout(): string {
    const { link, route, sendTimeout } = this;
    const cause = link.isUp ? (link.lastError ?? this.lastFailure) : link.unreachable();
    return `Sending to "${route.name}" timed out after ${sendTimeout} ms: ${cause?.message ?? 'Redis did not answer'}.`;
  }

  /** Ends early when the link changes or there is nothing left to wait for. */
  private pause(failures: number): Promise<void> {
    return new Promise((resolve) => {
      if (!this.oldest) return resolve();
      const end = (): void => (clearTimeout(timer), unwatch(), resolve());
      const timer = setTimeout(end, retryDelay(failures));
      const unwatch = this.link.watch(end);
      this.interruptPause = end;
    });
  }
}

function describeRefusal(name: string, error: Error): string {
  const cause = isRefusal(error, 'OOM')
    ? 'Redis is at its maxmemory. Let the consumers catch up, shorten the retention of streams, or raise the limit'
    : error.message.replace(/\.$/, '');
  return `Sending to "${name}" failed: ${cause}.`;
}
