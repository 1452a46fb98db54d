import { Socket } from 'node:net';
import type { Redis } from 'ioredis';
import { inCleanContext } from '../support/clean-context.js';
import { Timer, within } from '../support/clock.js';
import { monotonicTime, wallTime } from '../support/real-time.js';
import { reasonOf } from '../support/reason.js';
import type { Credentials, RedisClient } from './client-factory.js';
import { toRedisError } from './errors.js';
import { onEveryConnection } from './every-connection.js';
import { speaksResp3 } from './resp3.js';
import { SILENCE_LIMIT } from './silence.js';

/** Well within the life of an IAM or Entra token, and within the margin by which their caches renew one. */
const RENEWAL_INTERVAL = 60_000;
const RETRY_INTERVAL = 1_000;
const SHORTEST_INTERVAL = 100;
const VERBS = ['subscribe', 'psubscribe', 'ssubscribe'] as const;

/** What ioredis has no hook for. The same in its versions 5 and 6. */
interface Internals {
  connector: { connect(...args: unknown[]): Promise<unknown>; firstError?: Error };
  condition: { auth: unknown; subscriber: false | { channels(verb: string): string[] } };
  commandQueue: { length: number };
  manuallyClosing: boolean;
}

/** Emitted by a subscriber that has left its subscriptions for a moment, to log in again. */
export const RESUBSCRIBED = 'mq:resubscribed';

/** One connection, from when it is ready until it closes. */
interface Session {
  /** The arguments of its last AUTH. */
  login: string[];
  isRenewing: boolean;
}

/** Logs connections in with what a provider gives: at each connect, and again while they live. */
export class Login {
  private readonly live = new Map<Redis, Session>();
  private readonly timer = new Timer(() => void this.renew());
  private asking: Promise<Credentials> | undefined;
  private renewAt = Infinity;
  private giveUp: ((error: Error) => void) | undefined;

  constructor(
    private readonly provider: () => Credentials | PromiseLike<Credentials>,
    private readonly onFailure: (error: Error) => void,
  ) {}

  /** Takes over the login of a client that has not connected yet, and of all its copies. */
  attach<Client extends RedisClient>(client: Client): Client {
    return onEveryConnection(client, (redis) => this.attachTo(redis));
  }

  /** Stops waiting for the provider, which must not keep the process alive. */
  close(): void {
    this.giveUp?.(new Error('the application has shut down'));
  }

  private attachTo(redis: Redis): void {
    const inner = redis as unknown as Internals;
    const { connector } = inner;
    const connect = connector.connect.bind(connector);
    let login: string[] = [];
    connector.connect = async (...args) => {
      try {
        const credentials = await this.ask();
        inner.condition.auth = login = loginOf(redis, credentials);
        // A Cluster makes its subscriber from the options of a node.
        redis.options.password = credentials.password;
        redis.options.username = credentials.username ?? redis.options.username;
      } catch (error) {
        connector.firstError = error as Error;
        // ioredis gives up for good if connecting throws, and tries again after a socket that has failed.
        return new Socket().destroy();
      }
      return inner.manuallyClosing ? new Socket().destroy() : connect(...args);
    };
    redis.on('ready', () => {
      this.live.set(redis, { login, isRenewing: false });
      this.timer.fireWithin(Math.max(this.renewAt - monotonicTime(), SHORTEST_INTERVAL));
    });
    redis.on('close', () => this.live.delete(redis) && this.live.size === 0 && this.timer.clear());
  }

  /** Connections that open together share one answer. */
  private ask(): Promise<Credentials> {
    return (this.asking ??= this.askProvider().finally(() => (this.asking = undefined)));
  }

  private async askProvider(): Promise<Credentials> {
    const asking = new Promise<Credentials>((resolve, reject) => {
      this.giveUp = reject;
      inCleanContext(async () => (await this.provider()) ?? { password: '' }).then(resolve, reject);
    });
    const credentials = await within(SILENCE_LIMIT, asking).catch((error: unknown) => {
      throw new Error(`"credentials" failed: ${reasonOf(error)}`);
    });
    if (!credentials) throw new Error(`"credentials" gave no answer within ${SILENCE_LIMIT} ms`);
    if (typeof credentials.password !== 'string' || credentials.password === '')
      throw new Error('"credentials" must give { username?, password }');
    const left = Number(credentials.expiresAt ?? Infinity) - wallTime();
    this.renewAt =
      monotonicTime() + (left > 0 ? Math.min(left / 3, RENEWAL_INTERVAL) : RETRY_INTERVAL);
    return credentials;
  }

  private async renew(): Promise<void> {
    try {
      const credentials = await this.ask();
      // AUTH waits behind a blocked command, perhaps for good, so no connection waits for another.
      for (const [redis, session] of this.live)
        void this.renewOne(redis, session, loginOf(redis, credentials));
    } catch (error) {
      this.retry(error);
    }
    const delay = this.renewAt - monotonicTime();
    if (this.live.size > 0)
      this.timer.fireWithin(delay > 0 ? Math.max(delay, SHORTEST_INTERVAL) : RETRY_INTERVAL);
  }

  private async renewOne(redis: Redis, session: Session, login: string[]): Promise<void> {
    if (session.isRenewing || login.join('\n') === session.login.join('\n')) return;
    session.isRenewing = true;
    try {
      if (!(await authenticate(redis, login))) return this.retry();
      // The app's client sends an unanswered AUTH again after a reconnect, in its next session.
      (this.live.get(redis) ?? session).login = login;
    } catch (error) {
      if (this.live.get(redis) === session) this.retry(error);
    } finally {
      session.isRenewing = false;
    }
  }

  private retry(failure?: unknown): void {
    if (this.live.size === 0) return;
    if (failure) this.onFailure(toRedisError(failure));
    this.timer.fireWithin(RETRY_INTERVAL);
  }
}

function loginOf(
  { options }: Redis,
  { username = options.username, password }: Credentials,
): string[] {
  return username ? [username, password] : [password];
}

/** Gives `false` if it has to be tried later. */
async function authenticate(redis: Redis, login: string[]): Promise<boolean> {
  const { condition, commandQueue } = redis as unknown as Internals;
  const { subscriber } = condition;
  const mustLeave = subscriber && !speaksResp3(redis);
  // A reply that is still to come could change what it is subscribed to.
  if (mustLeave && commandQueue.length > 0) return false;
  // In RESP2 a subscriber may not send AUTH. Redis may serve a publisher between these commands.
  const topics = mustLeave
    ? VERBS.flatMap((verb) => subscriber.channels(verb).map((name) => [verb, name] as const))
    : [];
  redis.stream.cork();
  // ioredis refuses to send AUTH while it knows of subscriptions.
  condition.subscriber = false;
  const replies = [
    ...topics.map(([verb, name]) => redis.call(verb.replace('sub', 'unsub'), name)),
    redis.call('auth', ...login),
    ...topics.map(([verb, name]) => redis.call(verb, name)),
  ];
  condition.subscriber = subscriber;
  redis.stream.uncork();
  await Promise.all(replies).finally(() => mustLeave && redis.emit(RESUBSCRIBED));
  return true;
}
