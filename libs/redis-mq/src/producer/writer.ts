import type { QueueKind } from '../message/contract.js';
import type { Bytes } from '../message/message.js';
import type { Retention } from '../message/stream-terms.js';

/** Where one message goes. */
export interface Destination {
  readonly kind: QueueKind;
  /** For a partitioned stream, the name of the partition. */
  readonly name: string;
  readonly partitionOf?: Partitioning;
  /** Goes before the ids that the caller is given. */
  readonly idPrefix?: string;
}

/** A stream and the count of partitions that a sender takes it to have. */
export interface Partitioning {
  readonly stream: string;
  readonly partitions: number;
}

/** When a message is due: after `delay` ms by Redis's clock, or `at` an epoch millisecond. */
export type Due = { readonly delay: number } | { readonly at: number };

/** Redis's own trimming, which spares nothing. */
export interface RawTrim {
  readonly strategy: 'MAXLEN' | 'MINID';
  readonly threshold: number | string;
  readonly approximate: boolean;
}

/** An encoded message and how to store it. */
export interface Outgoing {
  /** The fields of a stream entry, or one value. */
  readonly content: Bytes | Bytes[];
  readonly size: number;
  /** The explicit id of an entry, or the id of a message with a due time. */
  id?: string;
  due?: Due;
  /** By `monotonicTime`, where part of `sendTimeout` was spent before the write. */
  deadline?: number;
  deduplicate?: { readonly id: string; readonly window: number };
  pushTo?: 'left' | 'right';
  createStream?: boolean;
  trim?: RawTrim;
  retention?: Retention;
}

/** Stores messages. Those written to one destination are stored in the order of the calls. */
export interface Writer {
  /** Gives the id or receiver count, or `null` where the message asked not to be stored. */
  write(destination: Destination, message: Outgoing): Promise<string | null>;
  /** Removes a scheduled message that no worker has taken. */
  cancel(set: string, id: string): Promise<boolean>;
}
