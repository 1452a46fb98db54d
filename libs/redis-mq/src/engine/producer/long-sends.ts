import { SendError, toError } from '../../message/errors.js';
import { setImmediate } from '../../support/real-time.js';
import type { Addressed } from './send-buffer.js';
import type { Writer } from './writer.js';

const PART = { messages: 5_000, bytes: 16 * 1024 * 1024 };

/**
 * Writes a long array in parts, so that it never meets the limit on waiting sends, and keeps later
 * sends to the same queue behind it.
 */
export class LongSends {
  private readonly underWay = new Map<string, Promise<unknown>>();

  constructor(private readonly writer: Writer) {}

  writeOne(queue: string, { destination, message }: Addressed): Promise<string | null> {
    const ahead = this.underWay.get(queue);
    return ahead
      ? ahead.then(() => this.writer.write(destination, message))
      : this.writer.write(destination, message);
  }

  writeAll(queue: string, messages: Addressed[]): Promise<(string | null)[]> {
    const parts = split(messages);
    // Each later part has a whole `sendTimeout`, however long the array.
    for (const { message } of parts.slice(1).flat()) message.deadline = undefined;
    const write = (): Promise<(string | null)[]> => this.writeParts(parts, messages.length);
    const results = this.underWay.get(queue)?.then(write) ?? write();
    if (parts.length > 1) {
      const done = results.then(
        () => {},
        () => {},
      );
      this.underWay.set(queue, done);
      // Not before the sends that wait on it have been written.
      void done.then(() =>
        setImmediate(() => this.underWay.get(queue) === done && this.underWay.delete(queue)),
      );
    }
    return results;
  }

  /** Resolves once no part is still to be handed to the writer. */
  async flush(): Promise<void> {
    await Promise.all(this.underWay.values());
  }

  private async writeParts(parts: Addressed[][], total: number): Promise<(string | null)[]> {
    const results: (string | null)[] = [];
    for (const part of parts) {
      const writes = await Promise.allSettled(
        part.map(({ destination, message }) => this.writer.write(destination, message)),
      );
      for (const write of writes) if (write.status === 'fulfilled') results.push(write.value);
      const failed = writes.find((write) => write.status === 'rejected');
      if (failed) throw partialFailure(failed.reason, results.length, total);
    }
    return results;
  }
}

function split(messages: Addressed[]): Addressed[][] {
  const parts: Addressed[][] = [];
  let bytes = Infinity;
  for (const addressed of messages) {
    if (bytes >= PART.bytes || parts.at(-1)!.length >= PART.messages) {
      parts.push([]);
      bytes = 0;
    }
    parts.at(-1)!.push(addressed);
    bytes += addressed.message.size;
  }
  return parts;
}

function partialFailure(failure: unknown, stored: number, total: number): unknown {
  if (stored === 0) return failure;
  const cause = failure instanceof SendError ? failure.reason : toError(failure).message;
  return new SendError(`Only ${stored} of ${total} messages were confirmed. ${cause}`, true);
}
