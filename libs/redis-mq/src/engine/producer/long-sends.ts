import { SendError, toError } from '../../message/errors.js';
import type { Addressed } from './send-buffer.js';
import type { Writer } from './writer.js';

// A long array is written in parts, so that it never meets the limit on waiting sends.

const PART = { messages: 5_000, bytes: 16 * 1024 * 1024 };

export function splitIntoParts(messages: Addressed[]): Addressed[][] {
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

/** @param deadline That of the first part. Each later one has a whole `sendTimeout`, however long the array. */
export async function writeParts(
  writer: Writer,
  parts: Addressed[][],
  deadline: number | undefined,
): Promise<(string | null)[]> {
  const results: (string | null)[] = [];
  for (const { message } of parts[0] ?? []) message.deadline = deadline;
  for (const part of parts) {
    const writes = await Promise.allSettled(
      part.map(({ destination, message }) => writer.write(destination, message)),
    );
    for (const write of writes) if (write.status === 'fulfilled') results.push(write.value);
    const failed = writes.find((write) => write.status === 'rejected');
    if (failed) throw partialFailure(failed.reason, results.length, parts.flat().length);
  }
  return results;
}

function partialFailure(failure: unknown, stored: number, total: number): unknown {
  if (stored === 0) return failure;
  const cause = failure instanceof SendError ? failure.reason : toError(failure).message;
  return new SendError(`Only ${stored} of ${total} messages were confirmed. ${cause}`, true);
}
