import { ConfigurationError, toError } from '../message/errors.js';
import type { EventBus } from '../message/events.js';
import type { Connections } from './connections.js';
import { isReplyError } from './errors.js';
import { sidecarPrefix } from './keys.js';
import { type Lua, Script } from './script.js';
import type { Argument, SharedConnection } from './shared-connection.js';

/** How a kind of queue is laid out in Redis. */
export interface Layout {
  readonly redisType: string;
  /** Its folder in `queues/`, whose Lua completes the engine's scripts. */
  readonly name: string;
}

/** What is needed to reach a queue's key. */
export interface Keyspace {
  readonly connections: Connections;
  readonly events: EventBus;
  /** Explains a key that the library itself has given another type than `wanted`, if it has. */
  explainOwnKey(key: string, wanted: string): Promise<Error | undefined>;
}

/** Repeats a script that gives a count and whether it is done, and gives the total. */
export async function runInSteps(
  step: () => Promise<[count: number, isDone: number]>,
): Promise<number> {
  for (let total = 0; ;) {
    const [count, isDone] = await step();
    total += count;
    if (isDone) return total;
  }
}

/** The Redis key of one queue, with the keys that the library keeps beside it. */
export class QueueKey<Kind extends Layout = Layout> {
  readonly key: string;
  readonly connection: SharedConnection;
  /** Starts the names of the keys beside it. */
  readonly prefix: string;
  /**
   * A script declares only these, and works out the others. The prefix is a key that never exists, so a Cluster refuses the
   * script whole while the slot migrates, and does not stop it halfway at a key that has moved.
   */
  readonly scriptKeys: readonly string[];

  /** @param name As the user wrote it, without the module's prefix. */
  constructor(
    readonly keyspace: Keyspace,
    readonly kind: Kind,
    readonly name: string,
  ) {
    this.key = keyspace.connections.key(name);
    this.connection = keyspace.connections.main;
    this.prefix = sidecarPrefix(this.key);
    this.scriptKeys = [this.key, this.prefix];
  }

  /** The key that Lua calls `keys.<name>`. */
  readonly keyOf = (name: string): string => this.prefix + name;

  scriptOf(lua: Lua): Script {
    return lua instanceof Script ? lua : lua[this.kind.name]!;
  }

  run<Reply>(lua: Lua, args: Argument[] = []): Promise<Reply> {
    return this.connection.run(this.scriptOf(lua), this.scriptKeys, args);
  }

  /** Gives whether the key exists. Throws, with what to do about it, if it has another type. */
  async checkType(wanted: string = this.kind.redisType): Promise<boolean> {
    const { key } = this;
    const type = String(await this.connection.call<Buffer>('type', [key]));
    if (type === 'none' || type === wanted) return type === wanted;
    throw (
      (await this.keyspace.explainOwnKey(key, wanted)) ??
      new ConfigurationError(
        `The key "${key}" holds a ${type}, not a ${wanted}. Use another name, or delete the key.`,
      )
    );
  }

  /** Gives `error` in plain words if it is about the type of the key, and otherwise as it is. */
  async explain(error: unknown): Promise<Error> {
    const cause = isReplyError(error, 'WRONGTYPE') && (await this.checkType().catch(toError));
    return cause instanceof ConfigurationError ? cause : toError(error);
  }
}
