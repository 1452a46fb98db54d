import type { Room } from '../../engine/producer/send-buffer.js';
import type { Retention } from '../../message/contract.js';
import { type QueueKey, runInSteps } from '../../redis/queue-key.js';
import * as lua from './lua.generated.js';

/** Keeps the acknowledged entries of streams within their retention. */
export class History {
  constructor(private readonly moduleRetention: Retention | undefined) {}

  /** Sends trim only when retention is set. The default is left to the groups, which it needs. */
  settingOf(named: Retention | undefined): string {
    return this.isDefault(named) ? '' : this.asked(named);
  }

  /** @param partitions How many streams share the default budget. */
  async trim(stream: QueueKey, named: Retention | undefined, partitions?: number): Promise<void> {
    await runInSteps(() => stream.run(lua.trim, [this.asked(named, partitions)]));
  }

  /** Trims a stream, and gives the ms until more will be past its age, or `Infinity`. */
  async expire(stream: QueueKey, partitions: number): Promise<number> {
    for (;;) {
      const [, isDone, , dueIn] = await stream.run<number[]>(lua.trim, [
        this.asked(undefined, partitions),
      ]);
      if (isDone) return dueIn! < 0 ? Infinity : dueIn!;
    }
  }

  /** Has Redis remember a retention, and trims no more than one step. */
  async note(stream: QueueKey, named: Retention | undefined): Promise<void> {
    await stream.run(lua.trim, [this.asked(named)]);
  }

  isDefault(named: Retention | undefined): boolean {
    return (named ?? this.moduleRetention) === undefined;
  }

  /** Drops all the default history of a stream, which this app need not use. */
  async dropDefault(stream: QueueKey): Promise<Room> {
    let isHeld = 0;
    const dropped = await runInSteps(async () => {
      const step = await stream.run<[number, number, number]>(lua.trim, ['{}', 1]);
      isHeld = step[2];
      return [step[0], step[1]];
    });
    return dropped > 0 ? 'made' : isHeld ? 'soon' : 'none';
  }

  private asked(named: Retention | undefined, partitions?: number): string {
    return JSON.stringify({ named, module: this.moduleRetention, partitions });
  }
}

/** What to log for a reader that asks for entries that a stream no longer has. */
export function historyIsGone(reader: string, stream: string): string {
  return (
    `${reader} asks for entries of "${stream}" that have been trimmed. ` +
    'To keep more history, set "retention".'
  );
}
