import type { Contract } from '../../message/contract.js';
import { ConfigurationError, toError } from '../../message/errors.js';
import type { QueueKey } from '../../redis/queue-key.js';
import type { SharedConnection } from '../../redis/shared-connection.js';
import { monotonicTime } from '../../support/real-time.js';
import * as lua from './lua.generated.js';
import { partitionsOf } from './partitioning.js';

/** A partitioned stream keeps this and its count under its own name, so that using it unpartitioned fails. */
const MARK = 'mq1:partitions ';
/** A producer checks again this often, in case the stream was deleted and declared anew. */
const TRUST_PERIOD = 10_000;
const MOST_TRUSTED = 10_000;

/** Makes all who use a partitioned stream agree on its count, which the first use sets. */
export class Partitions {
  private readonly checkedAt = new Map<string, number>();

  constructor(private readonly keyOf: (stream: string) => QueueKey) {}

  /** The names of the Redis streams that make up a stream now. */
  async find(stream: string): Promise<string[]> {
    const { connection, key } = this.keyOf(stream);
    return partitionsOf(stream, await readPartitionMark(connection, key)).map(({ name }) => name);
  }

  /** Given a count, throws if the stream exists with another, or with none. */
  async claim(stream: string, partitions: number | undefined): Promise<void> {
    const queue = this.keyOf(stream);
    while (partitions && !(await queue.run<number>(lua.claimPartitions, [MARK + partitions]))) {
      await queue.checkType(`stream of ${partitions} partitions`);
    }
  }

  /** `claim` for the sources of one handler. They start together, so they share a call that is under way. */
  sharedClaim({ name, partitions }: Contract): () => Promise<void> {
    let call: Promise<void> | undefined;
    return () => (call ??= this.claim(name, partitions).finally(() => (call = undefined)));
  }

  /** Gives why `claim` refuses, or at once nothing after a recent success. */
  check(stream: string, partitions: number): Promise<Error | undefined> | undefined {
    const claim = `${partitions} ${stream}`;
    if (monotonicTime() - (this.checkedAt.get(claim) ?? -Infinity) < TRUST_PERIOD) return undefined;
    if (this.checkedAt.size >= MOST_TRUSTED) this.checkedAt.clear();
    return this.claim(stream, partitions).then(
      () => void this.checkedAt.set(claim, monotonicTime()),
      (error: unknown) =>
        error instanceof ConfigurationError ? error : Promise.reject(toError(error)),
    );
  }
}

/** How many partitions `key` is marked as having, if it is so marked. */
export async function readPartitionMark(
  connection: SharedConnection,
  key: string,
): Promise<number | undefined> {
  if (String(await connection.call<Buffer>('type', [key])) !== 'string') return undefined;
  const mark = String(await connection.call<Buffer | null>('get', [key]));
  return mark.startsWith(MARK) ? Number(mark.slice(MARK.length)) : undefined;
}

/** What to do about a key that is the name of a partitioned stream, if it is. */
export async function explainPartitioned(
  connection: SharedConnection,
  key: string,
  wanted: string,
): Promise<Error | undefined> {
  const partitions = await readPartitionMark(connection, key);
  if (partitions === undefined) return undefined;
  return new ConfigurationError(
    `"${key}" is a stream of ${partitions} partitions, but is used here as a ${wanted}. ` +
      `Give every producer and handler one contract with partitions: ${partitions}.`,
  );
}
