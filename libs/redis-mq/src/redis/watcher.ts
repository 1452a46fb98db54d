import { inCleanContext } from '../support/clean-context.js';
import { within } from '../support/clock.js';
import { nextTick } from '../support/real-time.js';
import { RetryLoop } from '../support/retry-loop.js';
import type { Connections } from './connections.js';
import type { Entry } from './entry-watcher.js';
import { isTransient } from './errors.js';
import { Waiter, waitForEntry } from './waiter.js';

/** The end of a watch waits this long to share the next exchange. */
const DROP_DELAY = 100;

/** One caller's wait for changes to something in Redis. */
export interface Watch {
  readonly id: string;
  /** The name under which Redis keeps it, once it may. */
  token?: string;
}

/** When the next exchange is due: at an entry of the stream `after` this id, or in `delay` ms. */
export interface NextExchange {
  readonly after: string;
  readonly delay: number;
}

/**
 * Tells the callers of a process about changes in Redis, with one script call at a time for all of them.
 *
 * That call, an exchange, tells Redis which watches have begun and ended, and reads what has changed. Between
 * exchanges, the watcher waits on a stream that gets an entry with each change. If that entry is all that its
 * callers waited for, no exchange follows.
 */
export abstract class Watcher<Each extends Watch> {
  /** The watches that Redis is to be told of. */
  protected readonly unsent: Set<Each> = new Set();
  /** The tokens that Redis is yet to let go of. */
  protected readonly unwanted: Set<string> = new Set();
  protected readonly loop: RetryLoop = new RetryLoop(() => inCleanContext(() => this.step()));
  private readonly byId = new Map<string, Set<Each>>();
  private readonly waiter: Waiter;
  private onCaughtUp: (() => void) | undefined;
  private isDisposed = false;

  /** @param queueKey The key that `stream` belongs to. */
  constructor(
    connections: Connections,
    queueKey: string,
    private readonly stream: string,
  ) {
    this.waiter = new Waiter(connections, queueKey, (entry) => {
      if (entry) this.read(entry);
      // By then, the callers that the entry has answered have ended their watches.
      nextTick(() => this.isEmpty || this.loop.run());
    });
  }

  /** Takes from `unsent` and `unwanted` what Redis has heard of. It is repeated after a transient error. */
  protected abstract exchange(): Promise<NextExchange | void>;
  /** Takes the first entry after the one that the last exchange named. No exchange is under way. */
  protected abstract read(entry: Entry): void;
  /** Ends every watch, after an error that would only come again. */
  protected abstract fail(error: unknown): Promise<void> | void;

  protected get isEmpty(): boolean {
    return this.byId.size === 0;
  }

  protected get all(): Each[] {
    return [...this.byId.values()].flatMap((watches) => [...watches]);
  }

  protected watchesOf(id: string): Each[] {
    return [...(this.byId.get(id) ?? [])];
  }

  protected add(watch: Each): void {
    this.byId.set(watch.id, (this.byId.get(watch.id) ?? new Set<Each>()).add(watch));
    this.unsent.add(watch);
    this.loop.run();
  }

  /** Gives whether it was there. */
  protected remove(watch: Each): boolean {
    const others = this.byId.get(watch.id);
    if (!others?.delete(watch)) return false;
    if (others.size === 0) this.byId.delete(watch.id);
    if (watch.token !== undefined) this.unwanted.add(watch.token);
    this.unsent.delete(watch);
    this.loop.runWithin(DROP_DELAY);
    return true;
  }

  /** Waits up to `limit` ms for an exchange that begins after this call and leaves nothing to read. */
  protected async catchUp(limit: number): Promise<void> {
    if (this.isDisposed) return;
    this.loop.run();
    await within(limit, new Promise<void>((resolve) => (this.onCaughtUp = resolve)));
  }

  protected dispose(): void {
    this.isDisposed = true;
    this.loop.close();
    // This leaves the blocking connection open for a while, for the next watcher.
    this.waiter.cancel();
    this.onCaughtUp?.();
  }

  private async step(): Promise<void> {
    const { onCaughtUp } = this;
    this.waiter.cancel();
    let next: NextExchange | void = undefined;
    try {
      next = await this.exchange();
    } catch (error) {
      if (isTransient(error)) throw error;
      await this.fail(error);
    }
    if ((next && next.delay === 0) || this.unsent.size > 0) return this.loop.run();
    onCaughtUp?.();
    if (!next) return;
    if (this.unwanted.size > 0) this.loop.runWithin(DROP_DELAY);
    if (this.isEmpty) return;
    this.loop.runWithin(next.delay);
    this.waiter.wait(waitForEntry(this.stream, next.after));
  }
}
