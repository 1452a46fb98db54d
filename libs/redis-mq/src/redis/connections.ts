import type { Redis, RedisOptions } from 'ioredis';
import { inCleanContext } from '../support/clean-context.js';
import { toError } from '../message/errors.js';
import type { EventBus } from '../message/events.js';
import { BlockingConnection } from './blocking-connection.js';
import {
  type ConnectionOption,
  createAppClient,
  createOwn,
  createTemplate,
  credentialsOf,
  isClient,
  keyPrefixOf,
  type RedisClient,
} from './client-factory.js';
import { EntryWatcher } from './entry-watcher.js';
import { ConnectionError, isReplyError, isTransient, toRedisError } from './errors.js';
import { Login } from './login.js';
import { RedisClock } from './redis-clock.js';
import { RESP3, switchToResp3 } from './resp3.js';
import { SharedConnection } from './shared-connection.js';
import { slotOf } from './slot.js';

/** Opens every connection that the library uses, and closes them all in the end. */
export class Connections {
  /** Shared by all commands that do not block. */
  readonly main: SharedConnection;
  readonly clock: RedisClock = new RedisClock();
  private readonly template: RedisClient;
  private readonly keyPrefix: string;
  private readonly shared: SharedConnection[] = [];
  private readonly dedicated = new Set<Redis>();
  private readonly watchers = new Map<number, EntryWatcher>();
  private readonly login: Login | undefined;
  /** Set once a server that is no Cluster has turned out to be a proxy for several. */
  private hasSlots = false;
  private app: RedisClient | undefined;
  private isClosed = false;

  constructor(
    private readonly option: ConnectionOption,
    readonly channelPrefix: string,
    private readonly events: EventBus,
  ) {
    this.template = createTemplate(option);
    // Names are prefixed here, once: ioredis would miss script arguments and some commands.
    this.keyPrefix = keyPrefixOf(this.template) + channelPrefix;
    const credentials = credentialsOf(this.template);
    this.login =
      credentials &&
      new Login(credentials, (error) => this.isClosed || events.fault('Logging in again', error));
    this.main = this.openShared();
    this.main.watch((state) => {
      const error = state === 'down' ? this.main.lastError : undefined;
      if (!this.isClosed) events.emit({ type: 'connection', state, error });
    });
  }

  /** The Redis key of a name. */
  key(name: string): string {
    return this.keyPrefix + name;
  }

  /** The client for the app's own commands. It connects on first use. */
  appClient(): RedisClient {
    if (isClient(this.option) && this.channelPrefix === '') return this.option;
    // The main connection reports outages; without a listener, ioredis would print each failed try.
    if (this.app) return this.app;
    this.app = createAppClient(this.template, this.keyPrefix).on('error', () => {});
    return this.login?.attach(this.app) ?? this.app;
  }

  openShared(): SharedConnection {
    const connection = new SharedConnection(this.template, this.clock, this.login, this.events);
    this.shared.push(connection);
    return connection;
  }

  /**
   * A private connection to the server that holds `key`, for blocking or subscribing. It does not
   * reconnect: by then the key may be elsewhere, so its owner opens another.
   */
  async openDedicated(key: string, options: RedisOptions = {}): Promise<Redis> {
    await this.main.reach();
    if (this.isClosed) throw this.main.unreachable();
    const connection = createOwn(this.main.nodeOf(key), {
      failoverDetector: false,
      ...options,
      retryStrategy: null,
      sentinelRetryStrategy: () => null,
      reconnectOnError: null,
    });
    let failure: unknown;
    connection.on('error', (error) => (failure = error));
    connection.once('end', () => this.dedicated.delete(connection));
    this.dedicated.add(connection);
    try {
      await inCleanContext(() => connection.connect());
      return connection;
    } catch (error) {
      this.dedicated.delete(connection);
      connection.disconnect();
      const fault = toRedisError(failure ?? error);
      throw fault instanceof ConnectionError ? new ConnectionError(fault.message, false) : fault;
    }
  }

  /** A dedicated connection that can log in again without leaving its subscriptions. */
  async openForSubscribing(key: string, options: RedisOptions = {}): Promise<Redis> {
    if (!this.login) return this.openDedicated(key, options);
    const connection = await this.openDedicated(key, { ...options, ...RESP3 });
    await switchToResp3(connection);
    return connection;
  }

  openBlocking(key: string): BlockingConnection {
    return new BlockingConnection(() => this.openDedicated(key));
  }

  /** Keys of one group can be in one command. */
  groupOf(key: string): number {
    return this.hasSlots || this.main.isCluster ? slotOf(key) : -1;
  }

  /** What waits for the entries of streams in the group of `key`. */
  watcherOf(key: string): EntryWatcher {
    const group = this.groupOf(key);
    const onError = (error: Error): void => {
      if (isReplyError(error, 'CROSSSLOT') && !this.hasSlots) this.hasSlots = true;
      else if (!isReplyError(error, 'WRONGTYPE')) this.reportFault('Waiting for messages', error);
    };
    if (!this.watchers.has(group))
      this.watchers.set(group, new EntryWatcher(this.openBlocking(key), this.main, onError));
    return this.watchers.get(group)!;
  }

  /** Reports failed background work, unless it is the outage that the connection has reported. */
  reportFault(subject: string, thrown: unknown): void {
    const error = toError(thrown);
    if (this.isClosed || (error instanceof ConnectionError && (error.sent || !this.main.isUp)))
      return;
    if (isTransient(error) && /^(UNBLOCKED|MOVED|ASK|TRYAGAIN)/.test(error.message)) return;
    this.events.fault(subject, error);
  }

  close(): void {
    this.isClosed = true;
    for (const watcher of this.watchers.values()) watcher.close();
    for (const connection of this.shared) connection.close();
    for (const connection of this.dedicated) connection.disconnect();
    this.app?.disconnect();
    this.login?.close();
  }
}
