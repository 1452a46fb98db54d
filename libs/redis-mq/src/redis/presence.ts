import { randomBytes } from 'node:crypto';
import type { Redis } from 'ioredis';
import { monotonicTime } from '../message/real-time.js';
import type { Connections } from './connections.js';
import { isRefusal, toFault } from './faults.js';

/** A line this young that Redis does not show yet is not half-open, only new. */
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
  private readonly lines = new Map<string, { openedAt: number; line: Promise<Redis | void> }>();

  constructor(private readonly connections: Connections) {
    this.channel = `${connections.channelPrefix}mq:presence:${randomBytes(8).toString('hex')}`;
  }

  /** Subscribes on the server that holds `key`, since counts are per server. Never rejects. */
  async show(key: string): Promise<void> {
    const address = this.connections.main.addressOf(key);
    if (this.channel && !this.lines.has(address)) {
      const entry = { openedAt: monotonicTime(), line: this.subscribe(key, () => forget()) };
      const forget = (): unknown => this.lines.get(address) === entry && this.lines.delete(address);
      this.lines.set(address, entry);
    }
    await this.lines.get(address)?.line;
  }

  /** Call when the server that holds `key` does not see this process. */
  restore(key: string): void {
    const address = this.connections.main.addressOf(key);
    const entry = this.lines.get(address);
    if (entry && monotonicTime() - entry.openedAt > SETTLING_TIME) {
      this.lines.delete(address);
      void entry.line.then((line) => line?.disconnect());
    }
    void this.show(key);
  }

  private async subscribe(key: string, forget: () => void): Promise<Redis | void> {
    let line: Redis | undefined;
    try {
      // The silence limit runs only while a command is in flight, so no stall can close this line.
      line = await this.connections.openLine(key, { failoverDetector: false });
      line.once('end', forget);
      // Where the count cannot be read, a subscription would show nothing.
      await line.pubsub('NUMSUB', this.channel);
      await line.subscribe(this.channel);
      return line;
    } catch (error) {
      if (isRefusal(toFault(error), 'NOPERM', 'ERR')) this.channel = '';
      line?.disconnect();
      forget();
    }
  }
}
