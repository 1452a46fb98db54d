import { randomBytes } from 'node:crypto';
import type { Redis } from 'ioredis';
import { monotonicTime } from '../support/real-time.js';
import type { Connections } from './connections.js';
import { isReplyError, toRedisError } from './errors.js';

/** A connection newer than this may still be subscribing, so it is not treated as half-open. */
const SETTLING_TIME = 3_000;

/**
 * Shows Redis that this process exists, by holding a subscription on which nothing is ever sent.
 *
 * The kernel closes the socket of a killed process and keeps that of a stalled one, so the
 * subscriber count tells the two apart where a heartbeat cannot.
 */
export class Presence {
  /** Empty once Redis has refused it; leases alone decide from then on. */
  channel: string;
  private readonly byAddress = new Map<
    string,
    { openedAt: number; connection: Promise<Redis | void> }
  >();

  constructor(private readonly connections: Connections) {
    this.channel = `${connections.channelPrefix}mq:presence:${randomBytes(8).toString('hex')}`;
  }

  /** Subscribes on the server that holds `key`, since counts are per server. Never rejects. */
  async show(key: string): Promise<void> {
    const address = this.connections.main.addressOf(key);
    if (this.channel && !this.byAddress.has(address)) {
      const entry = { openedAt: monotonicTime(), connection: this.subscribe(key, () => forget()) };
      const forget = (): unknown =>
        this.byAddress.get(address) === entry && this.byAddress.delete(address);
      this.byAddress.set(address, entry);
    }
    await this.byAddress.get(address)?.connection;
  }

  /** Call when the server that holds `key` does not see this process. */
  restore(key: string): void {
    const address = this.connections.main.addressOf(key);
    const entry = this.byAddress.get(address);
    if (entry && monotonicTime() - entry.openedAt > SETTLING_TIME) {
      this.byAddress.delete(address);
      void entry.connection.then((connection) => connection?.disconnect());
    }
    void this.show(key);
  }

  private async subscribe(key: string, forget: () => void): Promise<Redis | void> {
    let connection: Redis | undefined;
    try {
      // The silence limit runs only while a command is in flight, so no stall can close this connection.
      connection = await this.connections.openDedicated(key, { failoverDetector: false });
      connection.once('end', forget);
      // Where the count cannot be read, a subscription would show nothing.
      await connection.pubsub('NUMSUB', this.channel);
      await connection.subscribe(this.channel);
      return connection;
    } catch (error) {
      if (isReplyError(toRedisError(error), 'NOPERM', 'ERR')) this.channel = '';
      connection?.disconnect();
      forget();
    }
  }
}
