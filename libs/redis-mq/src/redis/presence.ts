import { randomBytes } from 'node:crypto';
import { monotonicTime } from '../support/real-time.js';
import type { Connections } from './connections.js';
import { isReplyError, toRedisError } from './errors.js';
import { SubscriberConnection } from './subscriber-connection.js';

/** A connection newer than this may still be subscribing, so it is not treated as half-open. */
const SETTLING_TIME = 3_000;
/** After a refusal, which may be an ACL's or may pass, it tries again less and less often. */
const RETRY_DELAY = { first: 1_000, longest: 60_000 };

interface Subscription {
  readonly openedAt: number;
  readonly connection: Promise<SubscriberConnection | void>;
}

/**
 * Shows Redis that this process exists, by holding a subscription on which nothing is ever sent.
 *
 * The kernel closes the socket of a killed process and keeps that of a stalled one, so the
 * subscriber count tells the two apart where a heartbeat cannot.
 */
export class Presence {
  private readonly name: string;
  private readonly byAddress = new Map<string, Subscription>();
  private refusal: { retryAt: number; delay: number } | undefined;

  constructor(private readonly connections: Connections) {
    this.name = `${connections.channelPrefix}mq:presence:${randomBytes(8).toString('hex')}`;
  }

  /** Empty while Redis refuses it. Leases alone decide meanwhile. */
  get channel(): string {
    return this.refusal ? '' : this.name;
  }

  /** Subscribes on the server that holds `key`, since counts are per server. Never rejects. */
  async show(key: string): Promise<void> {
    const address = this.connections.main.addressOf(key);
    if (!this.byAddress.has(address) && monotonicTime() >= (this.refusal?.retryAt ?? 0)) {
      const entry = { openedAt: monotonicTime(), connection: this.subscribe(key, () => forget()) };
      const forget = (): unknown =>
        this.byAddress.get(address) === entry && this.byAddress.delete(address);
      this.byAddress.set(address, entry);
    }
    await this.byAddress.get(address)?.connection;
  }

  /** Call while holding messages. A proxy then has all its idle timeout to go when a stall begins. */
  keepAlive(key: string): void {
    const entry = this.byAddress.get(this.connections.main.addressOf(key));
    void entry?.connection.then((connection) => connection?.keepAlive());
  }

  /** Call when the server that holds `key` does not see this process. */
  restore(key: string): void {
    const address = this.connections.main.addressOf(key);
    const entry = this.byAddress.get(address);
    if (entry && monotonicTime() - entry.openedAt > SETTLING_TIME) {
      this.byAddress.delete(address);
      void entry.connection.then((connection) => connection?.close());
    }
    void this.show(key);
  }

  private async subscribe(key: string, ended: () => void): Promise<SubscriberConnection | void> {
    let connection: SubscriberConnection | undefined;
    try {
      const redis = await this.connections.openForSubscribing(key);
      // Where the count cannot be read, a subscription would show nothing.
      const counting = redis.pubsub('NUMSUB', this.name);
      connection = new SubscriberConnection(redis, { message() {}, ended });
      await counting;
      await connection.subscribe('subscribe', this.name);
      this.refusal = undefined;
      return connection;
    } catch (error) {
      if (
        isReplyError(error, 'NOPERM', 'ERR') ||
        isReplyError(toRedisError(error), 'NOPERM', 'ERR')
      ) {
        const delay = Math.min(
          2 * (this.refusal?.delay ?? 0) || RETRY_DELAY.first,
          RETRY_DELAY.longest,
        );
        this.refusal = { retryAt: monotonicTime() + delay, delay };
      }
      connection?.close();
      ended();
    }
  }
}
