import type { Redis } from 'ioredis';
import { Timer } from '../support/clock.js';
import { toError } from '../message/errors.js';
import { setImmediate } from '../support/real-time.js';
import { SILENCE_LIMIT } from './client-factory.js';
import type { Connections } from './connections.js';
import { isReplyError, toRedisError } from './errors.js';
import type { Argument } from './shared-connection.js';

/** Well below the silence limit, so that a quiet queue is never taken for a dead connection. */
export const BLOCK_TIME = SILENCE_LIMIT / 2;

/** While it has no connection to block on, the source is polled at this interval instead. */
const FALLBACK_POLL = 250;

/** A blocking command that consumes nothing, or the milliseconds to sleep. */
export type Wait = [command: string, ...args: Argument[]] | number;

/** Waits until a stream has an entry after `id`. */
export function waitForEntry(key: string, id: Buffer | string): Wait {
  return ['xread', 'COUNT', 1, 'BLOCK', BLOCK_TIME, 'STREAMS', key, id];
}

/**
 * Wakes a source when its key may have something new.
 *
 * No blocking command consumes a message. So a wait can be cut at any moment, by
 * shutdown or by the network, and strand nothing.
 */
export class Waiter {
  private readonly timer: Timer;
  private connection: Redis | undefined;
  private isBlocked = false;
  private isClosed = false;

  constructor(
    private readonly connections: Connections,
    private readonly key: string,
    private readonly wake: () => void,
  ) {
    this.timer = new Timer(wake);
  }

  wait(wait: Wait): void {
    if (this.isClosed) return;
    if (typeof wait !== 'number' && !this.connection) this.timer.fireWithin(FALLBACK_POLL);
    if (typeof wait === 'number') this.timer.fireWithin(wait);
    else if (!this.isBlocked) {
      this.isBlocked = true;
      // After the handlers of what was just fetched have started, since a write costs them time.
      setImmediate(() => void this.block(...wait));
    }
  }

  close(): void {
    this.isClosed = true;
    this.timer.clear();
    this.connection?.disconnect();
  }

  private async block(command: string, ...args: Argument[]): Promise<void> {
    if (this.isClosed) return;
    try {
      this.connection ??= await this.connections.openDedicated(this.key, {
        failoverDetector: false,
      });
      if (this.isClosed) return this.close();
      await this.connection
        .callBuffer(command, args)
        .catch((error) => Promise.reject(toRedisError(error)));
      this.isBlocked = false;
      this.wake();
    } catch (error) {
      this.isBlocked = false;
      this.wait(FALLBACK_POLL);
      // A full Redis refuses BLMOVE; the connection is sound, and polling drains the list meanwhile.
      if (this.isClosed || isReplyError(error, 'OOM')) return;
      this.connection?.disconnect();
      this.connection = undefined;
      this.connections.reportFault(`Waiting on "${this.key}"`, toError(error));
    }
  }
}
