import { isUtf8 } from 'node:buffer';
import { isObject } from '../support/rules.js';
import { readJson } from './json.js';
import {
  type Body,
  type Bytes,
  type Content,
  type Metadata,
  type StoredBody,
  toBuffer,
} from './message.js';
import { whyWithheld } from './withheld.js';

// Stored format, version 1. docs/format.md is its specification: what is written here must open
// in every later release.

/** Starts every stream field name and envelope that is ours. */
export const RESERVED_PREFIX = 'mq1:';

const META_FIELD = 'mq1:meta';
const BODY_FIELDS = { json: 'mq1:json', text: 'mq1:text', bytes: 'mq1:bytes' } as const;
const ENVELOPE = 'mq1:meta ';

export const JSON_FIELD: Buffer = Buffer.from(BODY_FIELDS.json);
const RESERVED_BYTES = Buffer.from(RESERVED_PREFIX);
const ENVELOPE_BYTES = Buffer.from(ENVELOPE);
const ENVELOPE_START = Buffer.from(`${ENVELOPE}{`);

type FieldRole = keyof typeof BODY_FIELDS | 'metadata';

const ROLES = new Map<string, FieldRole>([
  [BODY_FIELDS.text, 'text'],
  [BODY_FIELDS.bytes, 'bytes'],
  [META_FIELD, 'metadata'],
]);

/** A stored message, split but not yet decoded. */
interface Opened {
  body: StoredBody;
  metadata: Metadata | undefined;
}

/** Lays a message out as the fields of a stream entry. */
export function toEntry(body: Body, metadata: Metadata | undefined): Bytes[] {
  const fields =
    body.format === 'fields'
      ? body.data
      : [BODY_FIELDS[body.format === 'bare' ? 'bytes' : body.format], body.data];
  return metadata ? [META_FIELD, JSON.stringify(metadata), ...fields] : fields;
}

/** Lays a message out as one value: bare, or after a line of metadata. */
export function toItem(data: Bytes, metadata: Metadata | undefined): Bytes {
  const isText = typeof data === 'string';
  // A payload that looks like an envelope gets a real one, so that it comes back unchanged.
  const isLookalike = isText ? data.startsWith(ENVELOPE) : startsWith(data, ENVELOPE_BYTES);
  if (!metadata && !isLookalike) return data;
  const line = `${ENVELOPE}${JSON.stringify(metadata ?? {})}\n`;
  return isText ? line + data : Buffer.concat([toBuffer(line), data]);
}

/** Splits a stored message. Never throws: what is ours but unreadable gets a `malformed` body. */
export function open(content: Content): Opened {
  const missing = whyWithheld(content);
  if (missing) return malformed(content, missing);
  return Array.isArray(content) ? openEntry(content) : openItem(content);
}

function openEntry(entry: Buffer[]): Opened {
  let metadata: Metadata | string | undefined;
  let body: StoredBody | undefined;
  let bodies = 0;
  const others: Buffer[] = [];
  for (let i = 0; i < entry.length; i += 2) {
    const role = roleOf(entry[i]!);
    const data = entry[i + 1]!;
    if (role === undefined) others.push(entry[i]!, data);
    else if (role === 'metadata')
      metadata = metadata ? `The entry has more than one ${META_FIELD} field` : readMetadata(data);
    else if (++bodies === 1) body = { format: role, data };
  }
  if (typeof metadata === 'string') return malformed(entry, metadata);
  if (bodies > 1) {
    const names = Object.values(BODY_FIELDS).join(', ');
    return malformed(entry, `The entry has more than one payload field (${names})`, metadata);
  }
  if (body) return { body, metadata: others.length > 0 ? withHeaders(metadata, others) : metadata };
  if (others.length > 0 || !metadata) return { body: { format: 'fields', data: others }, metadata };
  return malformed(entry, `The entry has ${META_FIELD} and no payload`, metadata);
}

/** What a field holds, if it is one of ours. The usual one is told without making a string of its name. */
function roleOf(name: Buffer): FieldRole | undefined {
  if (name === JSON_FIELD) return 'json';
  if (name.length === BODY_FIELDS.json.length && startsWith(name, JSON_FIELD)) return 'json';
  return startsWith(name, RESERVED_BYTES) ? ROLES.get(name.toString()) : undefined;
}

/** Headers are text, so binary fields are left out. The sender's own headers outrank added fields. */
function withHeaders(metadata: Metadata | undefined, fields: Buffer[]): Metadata {
  const added: [name: string, value: string][] = [];
  for (let i = 0; i < fields.length; i += 2) {
    const [name, value] = [fields[i]!, fields[i + 1]!];
    if (isUtf8(name) && isUtf8(value)) added.push([name.toString(), value.toString()]);
  }
  return { ...metadata, headers: { ...Object.fromEntries(added), ...metadata?.headers } };
}

function openItem(item: Buffer): Opened {
  const bare: Opened = { body: { format: 'bare', data: item }, metadata: undefined };
  if (!startsWith(item, ENVELOPE_BYTES)) return bare;
  const end = item.indexOf('\n');
  const metadata =
    end < 0
      ? `The ${META_FIELD} metadata has no line feed after it`
      : readMetadata(item.subarray(ENVELOPE.length, end));
  if (typeof metadata !== 'string') {
    const format = metadata.void ? 'void' : 'bare';
    return { body: { format, data: item.subarray(end + 1) }, metadata };
  }
  // With no brace, it is another program's text that only happens to start like an envelope.
  return startsWith(item, ENVELOPE_START) ? malformed(item, metadata) : bare;
}

/** Reads stored metadata, or gives a sentence that says why it cannot. Never throws. */
function readMetadata(data: Buffer): Metadata | string {
  const value = isUtf8(data) ? readJson(data.toString()) : undefined;
  if (!isObject(value)) return 'The mq1:meta metadata is not a JSON object';
  // Other languages write null for what is absent, and PHP writes [] for an empty object.
  const { key, expiresAt } = value;
  const isEmpty = Array.isArray(value.headers) && value.headers.length === 0;
  const headers = isEmpty ? undefined : (value.headers ?? undefined);
  if (headers !== undefined && !isObject(headers))
    return 'The "headers" of mq1:meta are not an object';
  if (expiresAt != null && !isTime(expiresAt)) return 'The "expiresAt" of mq1:meta is not a number';
  try {
    for (const name in headers) headers[name] = asText(headers[name]);
    return {
      headers: headers as Metadata['headers'],
      key: key == null ? undefined : asText(key),
      expiresAt: expiresAt == null ? undefined : Number(expiresAt),
      void: value.void === true || undefined,
    };
  } catch {
    return 'The mq1:meta metadata is nested too deeply';
  }
}

/** A time beyond 2^53, which stands for "never", is read as digits. */
function isTime(value: unknown): boolean {
  return typeof value === 'number' || (typeof value === 'string' && /^\d+$/.test(value));
}

function asText(value: unknown): string {
  return typeof value === 'string' ? value : JSON.stringify(value);
}

function malformed(data: Content, reason: string, metadata?: Metadata): Opened {
  return { body: { format: 'malformed', data, reason }, metadata };
}

/** This runs for every message, and at these lengths a loop beats the native call of `Buffer.compare`. */
function startsWith(data: Buffer, prefix: Buffer): boolean {
  for (let i = prefix.length - 1; i >= 0; i--) if (data[i] !== prefix[i]) return false;
  return true;
}
