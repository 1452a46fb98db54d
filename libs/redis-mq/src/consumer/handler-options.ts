import type { StandardSchemaV1 } from '@standard-schema/spec';
import type { CodecOption } from '../message/codec.js';
import type { Retention, StreamPosition } from '../message/stream-terms.js';

/** Options of every handler. Durations are milliseconds. */
export interface CommonHandlerOptions {
  /** The handler's name in logs, events and the module's `handlers`. Default: `Class.method`. */
  name?: string;
  /** Messages, or batches, running at once in this process. At 1, the default, they start in order. */
  concurrency?: number;
  /** Aborts `ctx.signal` and counts as a failure. Default: none. */
  timeout?: number;
  codec?: Exclude<CodecOption, 'fields'>;
  /** Any Standard Schema. The handler gets its output; a payload that fails is not retried. */
  schema?: StandardSchemaV1;
}

/** The first retry delay, which doubles up to five minutes with jitter, or your own function. */
export type Backoff = number | ((attempt: number, error: Error) => number);

/** Options of handlers whose messages are kept until they succeed. */
export interface DurableHandlerOptions extends CommonHandlerOptions {
  /** Tries before the dead-letter store, crashes included. Default: 10. */
  attempts?: number;
  /** Default: 1 000. */
  backoff?: Backoff;
  /** How long a silent worker keeps a message. Renewed while the handler runs. Default: 30 000. */
  lease?: number;
  /** At most `max` messages start in any `per` ms, across all the handler's processes. */
  rateLimit?: { max: number; per: number };
}

/** Hands over up to `size` payloads as an array, waiting up to `wait` ms (default 0) to fill it. */
export interface BatchOptions {
  size: number;
  wait?: number;
}

interface StreamReadOptions {
  /** Default: `'beginning'` for a group, where it counts only at creation; else `'latest'`. */
  from?: StreamPosition;
  codec?: CodecOption;
  retention?: Retention;
  batch?: BatchOptions;
}

/** Options of a stream handler in a consumer group. */
export interface GroupHandlerOptions<Sent = never>
  extends Omit<DurableHandlerOptions, 'codec'>, StreamReadOptions {
  /** Each group gets every entry; its members share the work. Created on demand. */
  group: string;
  broadcast?: false;
  /** Reads with `NOACK`: a crash loses the running messages, and a failure is not retried. */
  atMostOnce?: boolean;
  /** Runs messages with the same key one at a time, in order, across all processes. */
  ordered?: boolean;
  /** This group's ordering key, in place of the sender's. It sees the payload before `schema`. */
  key?: (payload: Sent) => string | number | bigint;
}

/** Options of a stream handler that gets every entry in every instance. */
export interface BroadcastHandlerOptions
  extends Omit<CommonHandlerOptions, 'codec'>, StreamReadOptions {
  broadcast: true;
}

type Without<Options, Other> = Options & { [Name in Exclude<keyof Other, keyof Options>]?: never };

/** Options of `@OnStreamMessage`. */
export type StreamHandlerOptions<Sent = never> =
  GroupHandlerOptions<Sent> | Without<BroadcastHandlerOptions, GroupHandlerOptions>;

/** Options of `@OnListItem`. */
export interface ListHandlerOptions extends DurableHandlerOptions {
  /** Default: `'right'`, which pairs with `LPUSH`. */
  popFrom?: 'left' | 'right';
  /** Polls an empty list at this interval and never blocks, for proxies that forbid blocking. */
  pollInterval?: number;
  batch?: BatchOptions;
}

/** Options of `@OnChannel` and `@OnPattern`. */
export interface ChannelHandlerOptions extends CommonHandlerOptions {
  /** What may wait for a slow handler before new messages are dropped. Default: 100 000, 64 MiB. */
  buffer?: { messages?: number; bytes?: number };
}

/** Every handler option, whatever the source. */
export interface AnyHandlerOptions
  extends
    Partial<Omit<GroupHandlerOptions, 'broadcast'>>,
    Omit<ListHandlerOptions, 'codec'>,
    Omit<ChannelHandlerOptions, 'codec'> {
  broadcast?: boolean;
}

/** Options for every handler that they apply to. */
export type HandlerDefaults = Omit<AnyHandlerOptions, 'name' | 'broadcast' | 'key' | 'batch'>;
