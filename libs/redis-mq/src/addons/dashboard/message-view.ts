import { isUtf8 } from 'node:buffer';
import { createHash } from 'node:crypto';
import { StringDecoder } from 'node:string_decoder';
import type { FoundMessage } from '../../admin/presenter.js';
import type { Job } from '../../queues/job/job.js';
import type { StoredMessage } from '../../message/stored-message.js';
import { readJson } from '../../message/json.js';
import type { JobView, MessageView, PayloadView } from './protocol.js';

/** A message from any of the admin's listings. */
export type ListedMessage = StoredMessage & Partial<FoundMessage>;

const MOST_TEXT = 16_384;
const MOST_BINARY = 512;
const MOST_HEADERS = 50;
const MOST_HEADER_TEXT = 1_000;

export function viewOf(message: ListedMessage): MessageView {
  return {
    id: message.id,
    listing: message.state ?? 'history',
    cursor: message.cursor,
    payload: payloadOf(bytesOf(message)),
    headers: Object.entries(message.headers)
      .slice(0, MOST_HEADERS)
      .map(([name, value]) => [cut(name, MOST_HEADER_TEXT), cut(value, MOST_HEADER_TEXT)]),
    attempts: message.attempts,
    error: message.error && cut(message.error, MOST_TEXT),
    stack: message.stack && cut(message.stack, MOST_TEXT),
    dueAt: message.dueAt?.getTime(),
    failedAt: message.failedAt?.getTime(),
    job: message.job && jobViewOf(message.job, message.serial!),
  };
}

function jobViewOf(job: Job, serial: string): JobView {
  const { progress, result, key, priority, schedule } = job;
  const textOf = (value: unknown): string | undefined =>
    value === undefined
      ? undefined
      : cut(Buffer.isBuffer(value) ? `<${value.length} bytes>` : JSON.stringify(value), MOST_TEXT);
  return {
    serial,
    progress: textOf(progress),
    fraction: fractionOf(progress),
    result: textOf(result),
    key,
    priority,
    schedule,
    addedAt: job.addedAt.getTime(),
    startedAt: job.startedAt?.getTime(),
    endedAt: job.endedAt?.getTime(),
  };
}

/** Reads a percentage, a fraction below 1, `{ percent }`, or a count beside a `total`. */
export function fractionOf(progress: unknown): number | undefined {
  const { percent = progress, total, ...rest } = Object(progress) as Record<string, unknown>;
  const count = ['done', 'completed', 'current', 'processed', 'count', 'rows']
    .map((name) => rest[name])
    .find((each) => typeof each === 'number');
  let fraction = Number(count) / Number(total);
  if (typeof percent === 'number')
    fraction = percent < 1 && percent === progress ? percent : percent / 100;
  return fraction >= 0 && fraction <= 1 ? fraction : undefined;
}

/** The stored bytes, never a decoded value, which could round a number. Fields become JSON. */
export function bytesOf({ raw }: StoredMessage): Buffer {
  if (!Array.isArray(raw)) return raw;
  return Buffer.from(fieldsText(raw, (bytes) => `"base64:${bytes.toString('base64')}"`));
}

/** A stream entry's names and values as a JSON object, joined by hand because a name can repeat. */
export function fieldsText(fields: Buffer[], binaryText: (bytes: Buffer) => string): string {
  const quoted = fields.map((part) =>
    isUtf8(part) ? JSON.stringify(part.toString()) : binaryText(part),
  );
  const pairs = quoted.flatMap((name, at) => (at % 2 === 0 ? `${name}:${quoted[at + 1]}` : []));
  return `{${pairs.join(',')}}`;
}

export function digestOf(bytes: Buffer): string {
  return createHash('sha256').update(bytes).digest('base64url');
}

function payloadOf(bytes: Buffer): PayloadView {
  const whole = { size: bytes.length, digest: digestOf(bytes) };
  if (!isUtf8(bytes) || bytes.includes(0)) {
    const text = bytes.toString('hex', 0, MOST_BINARY);
    return { ...whole, format: 'binary', text, isCut: bytes.length > MOST_BINARY };
  }
  return {
    ...whole,
    format: readJson(bytes.toString()) === undefined ? 'text' : 'json',
    // The decoder holds back a character that the cut has split.
    text: new StringDecoder().write(bytes.subarray(0, MOST_TEXT)),
    isCut: bytes.length > MOST_TEXT,
  };
}

function cut(text: string, most: number): string {
  return text.length > most ? `${text.slice(0, most)}…` : text;
}
