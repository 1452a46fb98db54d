import { RedisMqAdmin } from '../../admin/redis-mq-admin.js';
import { RedisBroker } from '../../broker/redis-broker.js';
import { Runtime } from '../../broker/runtime.js';
import { brokerDefaults } from '../../broker/settings.js';
import { within } from '../../support/clock.js';
import { toError } from '../../message/errors.js';
import { EventBus } from '../../message/events.js';
import { areScriptsOff, isTransient, isReplyError } from '../../redis/errors.js';
import { formatDuration } from '../../support/format.js';
import { type ConnectionValues, readConnection } from './connection.js';
import { EXIT, Failure } from './failure.js';

/** The library without Nest, connected as the command line says. */
export class Client {
  readonly events: EventBus = new EventBus();
  readonly redis: RedisBroker;
  readonly admin: RedisMqAdmin;
  readonly runtime: Runtime;
  /** Hosts and ports, with no password. */
  readonly address: string;

  constructor(
    private readonly options: ConnectionValues,
    env: NodeJS.ProcessEnv,
  ) {
    const { connection, address } = readConnection(options, env);
    const prefix = options.prefix ?? env.REDIS_MQ_PREFIX ?? '';
    const settings = {
      ...brokerDefaults,
      connection,
      prefix,
      shardedPubSub: options.sharded ?? false,
    };
    this.address = address;
    this.redis = new RedisBroker(settings, this.events);
    this.admin = new RedisMqAdmin(this.redis);
    this.runtime = new Runtime(this.redis, this.events, settings);
  }

  /** Fails at once if Redis is unreachable, where an app would keep reconnecting. */
  async connect(): Promise<void> {
    const { main } = this.redis.connections;
    const limit = this.options.connectTimeout ?? 5_000;
    const outcome = await within(limit, main.call('ping', []).catch(toError));
    if (outcome === undefined) {
      throw this.unreachable(
        `no answer in ${formatDuration(limit)}. Check the address, and redis:// against rediss://`,
      );
    }
    // A server that cannot save refuses even PING, and can still be looked at.
    if (!(outcome instanceof Error) || isReplyError(outcome, 'MISCONF')) return;
    const cause = main.lastError ?? outcome;
    if (!isReplyError(cause, 'WRONGPASS', 'NOAUTH')) throw this.unreachable(cause.message);
    throw new Failure(
      `Redis at ${this.address} refused the login (${cause.code}). Check the user and password in the URL.`,
      EXIT.noRedis,
    );
  }

  /** Epoch milliseconds on the clock that makes entry ids. */
  async now(): Promise<number> {
    const [seconds, micros] = await this.redis.connections.main.call<Buffer[]>('time', []);
    return Number(seconds) * 1_000 + Math.floor(Number(micros) / 1_000);
  }

  /** Turns an error of the library into an exit code and a message for the command line. */
  explain(error: Error): Failure {
    if (error instanceof Failure) return error;
    if (isTransient(error)) return this.unreachable(error.message);
    if (areScriptsOff(error)) {
      const hint = 'has scripts turned off. It has to allow EVAL and EVALSHA.';
      return new Failure(`The server at ${this.address} ${hint}`, EXIT.noRedis);
    }
    const known = SERVER_HINTS.find(([pattern]) => pattern.test(error.message));
    if (known) return new Failure(`The server at ${this.address} ${known[1]}`, EXIT.noRedis);
    const isOutsideAcl = isReplyError(error, 'NOPERM') && /\bkeys?\b/.test(error.message);
    const hint = 'If this user is confined to a prefix, give it with --prefix.';
    return new Failure(error.message, EXIT.failed, isOutsideAcl ? [hint] : []);
  }

  private unreachable(cause: string): Failure {
    // A server that does not know AUTH quotes its arguments.
    const reason = cause.replace(/, with args beginning.*/s, '');
    return new Failure(`Cannot use Redis at ${this.address}: ${reason}`, EXIT.noRedis);
  }
}

const SERVER_HINTS: [pattern: RegExp, hint: string][] = [
  [/is a Cluster node|^CROSSSLOT/, 'is a Cluster node. Add --cluster.'],
  [/unknown command '(type|zrange)'/, 'holds no keys. If it is a Sentinel, add --sentinel <name>.'],
  [/Error compiling script/, 'is too old. It has to be Redis 7.0 or later, or Valkey.'],
];
