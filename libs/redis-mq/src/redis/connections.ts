import type { Redis, RedisOptions } from 'ioredis';
import { inCleanContext } from '../support/clean-context.js';
import type { EventBus } from '../message/events.js';
import {
  type ConnectionOption,
  createAppClient,
  createOwn,
  createTemplate,
  isClient,
  keyPrefixOf,
  type RedisClient,
} from './client-factory.js';
import { isTransient, ConnectionError, toRedisError } from './errors.js';
import { SharedConnection } from './shared-connection.js';

/** Opens every connection that the library uses, and closes them all in the end. */
export class Connections {
  /** Shared by all commands that do not block. */
  readonly main: SharedConnection;
  private readonly template: RedisClient;
  private readonly keyPrefix: string;
  private readonly shared: SharedConnection[] = [];
  private readonly dedicated = new Set<Redis>();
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
    return (this.app ??= createAppClient(this.template, this.keyPrefix).on('error', () => {}));
  }

  openShared(): SharedConnection {
    const connection = new SharedConnection(this.template);
    this.shared.push(connection);
    return connection;
  }

  /**
   * A private connection to the server that holds `key`, for blocking or subscribing. It does not
   * reconnect: by then the key may be elsewhere, so its owner opens another.
   */
  async openDedicated(key: string, options: RedisOptions = {}): Promise<Redis> {
    await this.main.connect();
    if (this.isClosed || !this.main.isUp) throw this.main.unreachable();
    const connection = createOwn(this.main.nodeOf(key), {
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

  /** Reports failed background work, unless it is the outage that the connection has reported. */
  reportFault(subject: string, error: Error): void {
    if (this.isClosed || (error instanceof ConnectionError && (error.sent || !this.main.isUp)))
      return;
    if (isTransient(error) && /^(UNBLOCKED|MOVED|ASK|TRYAGAIN)/.test(error.message)) return;
    this.events.emit({ type: 'fault', subject, error });
  }

  close(): void {
    this.isClosed = true;
    for (const connection of this.shared) connection.close();
    for (const connection of this.dedicated) connection.disconnect();
    this.app?.disconnect();
  }
}
