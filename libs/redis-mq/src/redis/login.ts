import { Socket } from 'node:net';
import type { Redis, RedisOptions } from 'ioredis';
import { inCleanContext } from '../support/clean-context.js';
import { Timer, within } from '../support/clock.js';
import { wallTime } from '../support/real-time.js';
import { reasonOf } from '../support/reason.js';
import { type Credentials, isCluster, type RedisClient, SILENCE_LIMIT } from './client-factory.js';
import { toRedisError } from './errors.js';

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

/** Logs connections in with what a provider gives: at each connect, and again while they live. */
export class Login {
  /** The connections that are up, each with the arguments of its last AUTH. */
  private readonly live = new Map<Redis, string[]>();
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
    if (isCluster(client)) client.on('+node', (node: Redis) => this.attach(node));
    else this.attachTo(client);
    return client;
  }

  /** Stops waiting for the provider, which must not keep the process alive. */
  close(): void {
    this.giveUp?.(new Error('the application has shut down'));
  }

  private attachTo(redis: Redis): void {
    const inner = redis as unknown as Internals;
    const { connector } = inner;
    const [connect, duplicate] = [connector.connect.bind(connector), redis.duplicate.bind(redis)];
    let login: string[] = [];
    redis.duplicate = ((options: RedisOptions) => {
      const copy = this.attach(duplicate({ ...options, lazyConnect: true }));
      if (!(options?.lazyConnect ?? redis.options.lazyConnect)) copy.connect().catch(() => {});
      return copy;
    }) as Redis['duplicate'];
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
      this.live.set(redis, login);
      this.timer.fireWithin(Math.max(this.renewAt - wallTime(), SHORTEST_INTERVAL));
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
    this.renewAt = wallTime() + (left > 0 ? Math.min(left / 3, RENEWAL_INTERVAL) : RETRY_INTERVAL);
    return credentials;
  }

  private async renew(): Promise<void> {
    let isDone = false;
    try {
      const credentials = await this.ask();
      const renewals = [...this.live].map(async ([redis, older]) => {
        const login = loginOf(redis, credentials);
        if (login.join('\n') === older.join('\n')) return true;
        const isRenewed = await authenticate(redis, login);
        if (isRenewed && this.live.get(redis) === older) this.live.set(redis, login);
        return isRenewed;
      });
      isDone = !(await Promise.all(renewals)).includes(false);
    } catch (error) {
      if (this.live.size > 0) this.onFailure(toRedisError(error));
    }
    const delay = Math.min(this.renewAt - wallTime(), isDone ? Infinity : RETRY_INTERVAL);
    if (this.live.size > 0)
      this.timer.fireWithin(delay > 0 ? Math.max(delay, SHORTEST_INTERVAL) : RETRY_INTERVAL);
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
  if (!subscriber) return redis.call('auth', ...login).then(() => true);
  // A reply that is still to come could change what it is subscribed to.
  if (commandQueue.length > 0) return false;
  // A subscriber may not send AUTH. Redis runs the commands of one write together, so it misses no message.
  const topics = VERBS.flatMap((verb) =>
    subscriber.channels(verb).map((name) => [verb, name] as const),
  );
  redis.stream.cork();
  condition.subscriber = false;
  const replies = [
    ...topics.map(([verb, name]) => redis.call(verb.replace('sub', 'unsub'), name)),
    redis.call('auth', ...login),
    ...topics.map(([verb, name]) => redis.call(verb, name)),
  ];
  condition.subscriber = subscriber;
  redis.stream.uncork();
  await Promise.all(replies);
  return true;
}
