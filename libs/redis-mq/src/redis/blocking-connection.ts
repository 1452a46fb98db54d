import type { Redis } from 'ioredis';
import { ConnectionError, isReplyError, toRedisError } from './errors.js';
import type { Argument } from './shared-connection.js';
import { SILENCE_LIMIT } from './silence.js';

/** Well below the silence limit, so that a quiet queue is never taken for a dead connection. */
export const BLOCK_TIME = SILENCE_LIMIT / 2;

/** A connection for commands that block. It opens on first use, and again after a failure. */
export class BlockingConnection {
  private redis: Redis | undefined;
  private isClosed = false;

  constructor(private readonly open: () => Promise<Redis>) {}

  get isOpen(): boolean {
    return this.redis !== undefined;
  }

  async connect(): Promise<void> {
    this.redis ??= await this.open();
    if (!this.isClosed) return;
    this.close();
    throw new ConnectionError('The connection is closed', true);
  }

  /** Call `connect` first. */
  async call<Reply>(command: string, args: Argument[]): Promise<Reply> {
    try {
      return (await this.redis!.callBuffer(command, args)) as Reply;
    } catch (thrown) {
      const error = toRedisError(thrown);
      // After any other error, the key may be on another server.
      if (!isReplyError(error, 'OOM', 'WRONGTYPE', 'NOREPLICAS', 'MISCONF')) this.release();
      throw error;
    }
  }

  /** Gives the connection up until the next use. */
  release(): void {
    this.redis?.disconnect();
    this.redis = undefined;
  }

  close(): void {
    this.isClosed = true;
    this.release();
  }
}
