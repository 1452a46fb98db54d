import { monotonicTime } from '../message/real-time.js';
import type { Partitioning } from '../producer/writer.js';
import type { Connections } from '../redis/connections.js';
import { Script } from '../redis/script.js';
import { explainWrongType, PARTITION_MARK } from '../redis/wrong-type.js';
import { claimPartitions } from './lua.generated.js';

const script = Script.draining(claimPartitions);

/** A producer checks again this often, in case the stream was deleted and declared anew. */
const TRUST_PERIOD = 10_000;
const MOST_TRUSTED = 10_000;

/** Makes everyone who uses a partitioned stream agree on its count: the first to come decides. */
export class Partitions {
  private readonly checkedAt = new Map<string, number>();

  constructor(private readonly connections: Connections) {}

  /** Throws if the stream exists with another count, or with none. */
  async claim(stream: string, partitions: number): Promise<void> {
    const refusal = await this.ask(stream, partitions);
    if (refusal) throw refusal;
  }

  /** Gives what `claim` would throw, or at once nothing after a recent success. */
  check({ stream, partitions }: Partitioning): Promise<Error | undefined> | undefined {
    const claim = `${partitions} ${stream}`;
    if (monotonicTime() - (this.checkedAt.get(claim) ?? -Infinity) < TRUST_PERIOD) return undefined;
    return this.ask(stream, partitions).then((refusal) => {
      if (this.checkedAt.size >= MOST_TRUSTED) this.checkedAt.clear();
      if (!refusal) this.checkedAt.set(claim, monotonicTime());
      return refusal;
    });
  }

  private async ask(stream: string, partitions: number): Promise<Error | undefined> {
    const { main } = this.connections;
    const key = this.connections.key(stream);
    if (await main.run<number>(script, [key], [PARTITION_MARK + partitions])) return undefined;
    return explainWrongType(main, key, `stream of ${partitions} partitions`);
  }
}
