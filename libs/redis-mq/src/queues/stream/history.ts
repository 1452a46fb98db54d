import type { Retention } from '../../message/contract.js';
import { type QueueKey, runInSteps } from '../../redis/queue-key.js';
import * as lua from './lua.generated.js';
import type { OutgoingEntry } from './stream-producer.js';

/** Keeps the acknowledged entries of streams within their retention. */
export class History {
  constructor(private readonly moduleRetention: Retention | undefined) {}

  /** Sends trim only when retention is set. The default is left to the groups, which it needs. */
  settingOf(batch: readonly OutgoingEntry[]): string {
    const named = batch.findLast((message) => message.retention !== undefined)?.retention;
    return (named ?? this.moduleRetention) === undefined ? '' : this.asked(named);
  }

  /** @param partitions How many streams share the default budget. */
  async trim(stream: QueueKey, named: Retention | undefined, partitions?: number): Promise<void> {
    await runInSteps(() => stream.run(lua.trim, [this.asked(named, partitions)]));
  }

  /** Drops all the default history of a stream, which this app need not use. Gives how many entries went. */
  dropDefault(stream: QueueKey): Promise<number> {
    return runInSteps(() => stream.run(lua.trim, ['{}', 1]));
  }

  private asked(named: Retention | undefined, partitions?: number): string {
    return JSON.stringify({ named, module: this.moduleRetention, partitions });
  }
}

/** What to log for a reader that starts before the oldest entry of a stream that has lost some. */
export function historyIsGone(reader: string, stream: string): string {
  return (
    `${reader} starts before the oldest entry of "${stream}", and earlier ones have been trimmed. ` +
    'To keep more history, set "retention".'
  );
}
