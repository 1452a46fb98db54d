import type { Redis } from 'ioredis';
import { clearInterval, monotonicTime, setInterval } from '../support/real-time.js';
import { RedisReplyError, toRedisError } from './errors.js';
import { RESUBSCRIBED } from './login.js';

/** The three kinds of subscription, by their command. */
export type Verb = 'subscribe' | 'psubscribe' | 'ssubscribe';

const PING_INTERVAL = 3_000;
const LEAST_PING_INTERVAL = 500;

/** What a connection tells its owner. */
export interface SubscriberListener {
  message(verb: Verb, name: string, channel: string, data: Buffer): void;
  /** The subscriptions are live again after a moment in which messages may have been missed. */
  interrupted?(): void;
  /** The connection is gone, and its subscriptions with it. */
  ended(): void;
}

/** One connection in subscriber mode. It pings, since only a command in flight shows that the other side has gone silent. */
export class SubscriberConnection {
  private pingedAt = monotonicTime();
  private readonly pinger = setInterval(() => this.ping(), PING_INTERVAL);

  constructor(
    private readonly redis: Redis,
    listener: SubscriberListener,
  ) {
    const receiveOn = (verb: Verb) => (channel: Buffer, data: Buffer) => {
      const name = channel.toString();
      listener.message(verb, name, name, data);
    };
    redis.on('messageBuffer', receiveOn('subscribe'));
    redis.on('smessageBuffer', receiveOn('ssubscribe'));
    redis.on('pmessageBuffer', (pattern: string | Buffer, channel: Buffer, data: Buffer) =>
      listener.message('psubscribe', pattern.toString(), channel.toString(), data),
    );
    redis.on(RESUBSCRIBED, () => listener.interrupted?.());
    // A slot that moves takes its sharded channels along. Starting over finds them again.
    redis.on('moved', () => this.close());
    redis.on('error', () => this.close());
    redis.once('end', () => {
      clearInterval(this.pinger);
      listener.ended();
    });
  }

  async subscribe(verb: Verb, name: string): Promise<void> {
    await new Promise<unknown>((resolve, reject) => {
      // ioredis 5 never settles an SSUBSCRIBE that is answered with MOVED.
      const moved = (): void => reject(new RedisReplyError('MOVED The channel is on another node'));
      this.redis.once('moved', moved);
      void this.redis
        .call(verb, name)
        .then(resolve, (error) => reject(toRedisError(error)))
        .finally(() => this.redis.off('moved', moved));
    });
  }

  async unsubscribe(verb: Verb, name: string): Promise<void> {
    // If this fails, the connection is going, and takes the subscription along.
    await this.redis.call(verb.replace('sub', 'unsub'), name).catch(() => this.close());
  }

  /** Pings now, unless it just has. */
  keepAlive(): void {
    if (monotonicTime() - this.pingedAt > LEAST_PING_INTERVAL) this.ping();
  }

  close(): void {
    clearInterval(this.pinger);
    this.redis.disconnect();
  }

  private ping(): void {
    this.pingedAt = monotonicTime();
    this.redis.ping().catch(() => {});
  }
}
