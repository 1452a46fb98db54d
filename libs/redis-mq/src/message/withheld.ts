import type { Content } from './message.js';

// A value that Redis cannot send without closing the connection arrives as a mark. redis/lua/withhold.lua makes it.

const MARK = Buffer.from('mq1:withheld:3f9a1c7e ');

let reasons: WeakMap<Buffer, string> | undefined;

/** Notes the marks in the reply of a script. */
export function noteWithheld(reply: unknown): void {
  if (Array.isArray(reply)) return reply.forEach(noteWithheld);
  if (!Buffer.isBuffer(reply) || !reply.subarray(0, MARK.length).equals(MARK)) return;
  const size = reply.subarray(MARK.length).toString();
  (reasons ??= new WeakMap()).set(
    reply,
    `A value of ${size} bytes is more than Redis sends at once. Raise its client-output-buffer-limit for normal clients`,
  );
}

/** Why a part of a message is missing, if one is. */
export function whyWithheld(content: Content): string | undefined {
  if (!reasons) return undefined;
  const mark = [content].flat().find((part) => reasons!.has(part));
  return mark && reasons.get(mark);
}
