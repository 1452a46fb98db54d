import type { Retention } from '../../message/contract.js';
import type { QueueKey } from '../../redis/queue-key.js';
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

  async trim(stream: QueueKey, named: Retention | undefined): Promise<void> {
    while (await stream.run<number>(lua.trim, [this.asked(named)]));
  }

  private asked(named: Retention | undefined): string {
    return JSON.stringify({ named, module: this.moduleRetention });
  }
}
