import { Timer } from '../support/clock.js';
import { setImmediate } from '../support/real-time.js';
import type { BlockingConnection } from './blocking-connection.js';
import type { Connections } from './connections.js';
import type { Entry } from './entry-watcher.js';
import { isReplyError } from './errors.js';
import type { Argument } from './shared-connection.js';

/** While it has no connection to block on, the key is polled at this interval instead. */
const FALLBACK_POLL = 250;

/** An entry of a stream; a blocking command that consumes nothing and gives `null` on time-out; or milliseconds. */
export type Wait = { key: string; after: string } | [command: string, ...args: Argument[]] | number;

export function waitForEntry(key: string, after: Buffer | string): Wait {
  return { key, after: after.toString() };
}

/**
 * Wakes its owner when a key may have something new. Waits for entries share a connection, and a command has its own.
 *
 * No wait consumes a message. So it can be cut at any moment, by shutdown or by the network, and strand nothing.
 */
export class Waiter {
  private readonly timer: Timer;
  private connection: BlockingConnection | undefined;
  private giveUp: (() => void) | undefined;
  private isBlocked = false;
  private isClosed = false;

  /**
   * @param queueKey Every key that it waits on lies in the slot of this one.
   * @param wake May be given the first of the entries that it waited for.
   */
  constructor(
    private readonly connections: Connections,
    private readonly queueKey: string,
    private readonly wake: (entry?: Entry) => void,
  ) {
    this.timer = new Timer(wake);
  }

  /** A wait for an entry replaces the last such. */
  wait(wait: Wait): void {
    if (this.isClosed) return;
    if (typeof wait === 'number') return this.timer.fireWithin(wait);
    if (Array.isArray(wait)) return void (this.isBlocked || this.block(...wait));
    const { queueKey, wake: arrived, poll: uncovered } = this;
    this.giveUp?.();
    this.giveUp = this.connections
      .watcherOf(queueKey)
      .add({ key: wait.key, after: wait.after, queueKey, arrived, uncovered });
  }

  /** Ends a wait for an entry or a time. */
  cancel(): void {
    this.timer.clear();
    this.giveUp?.();
  }

  close(): void {
    this.isClosed = true;
    this.cancel();
    if (this.giveUp) this.connections.watcherOf(this.queueKey).releaseIfUnused();
    this.connection?.close();
  }

  private readonly poll = (): void => this.wait(FALLBACK_POLL);

  private async block(command: string, ...args: Argument[]): Promise<void> {
    const connection = (this.connection ??= this.connections.openBlocking(this.queueKey));
    this.isBlocked = true;
    if (!connection.isOpen) this.poll();
    try {
      // After the handlers of what was just fetched have started, since a write costs them time.
      await new Promise(setImmediate);
      if (this.isClosed) return;
      await connection.connect();
      while ((await connection.call(command, args)) === null);
      this.isBlocked = false;
      this.wake();
    } catch (error) {
      this.isBlocked = false;
      this.poll();
      // A full Redis refuses BLMOVE, and polling drains the list meanwhile.
      if (!this.isClosed && !isReplyError(error, 'OOM'))
        this.connections.reportFault(`Waiting on "${this.queueKey}"`, error);
    }
  }
}
