import { isUtf8 } from 'node:buffer';
import {
  type Body,
  type Bytes,
  type Content,
  type Field,
  fieldsOf,
  type Metadata,
  type StoredBody,
  toBuffer,
} from './message.js';
import { readMetadata } from './metadata.js';
import { whyWithheld } from './withheld.js';

// Stored format, version 1. docs/format.md is its specification: what is written here must open
// in every later release.

/** Starts every stream field name and envelope that is ours. */
export const RESERVED_PREFIX = 'mq1:';

const META_FIELD = 'mq1:meta';
const BODY_FIELDS = { json: 'mq1:json', text: 'mq1:text', bytes: 'mq1:bytes' } as const;
const FORMATS = new Map<string, 'json' | 'text' | 'bytes'>([
  [BODY_FIELDS.json, 'json'],
  [BODY_FIELDS.text, 'text'],
  [BODY_FIELDS.bytes, 'bytes'],
]);
const ENVELOPE = 'mq1:meta ';
const ENVELOPE_START = Buffer.from(`${ENVELOPE}{`);
const RESERVED_BYTES = Buffer.from(RESERVED_PREFIX);
export const JSON_FIELD: Buffer = Buffer.from(BODY_FIELDS.json);
const META_FIELD_BYTES = Buffer.from(META_FIELD);
const ENVELOPE_BYTES = Buffer.from(ENVELOPE);

/** A stored message, split but not yet decoded. */
export interface Opened {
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

/** The fast path, for fields in the order that the library writes them. */
function openEntry(entry: Buffer[]): Opened {
  const hasMetadata = entry.length > 2 && isExactly(entry[0]!, META_FIELD_BYTES);
  const fields = hasMetadata ? entry.slice(2) : entry;
  const format = fields.length === 2 ? formatOf(fields[0]!) : undefined;
  if (!format && fields.some(isReservedName)) return openInAnyOrder(entry);
  const metadata = hasMetadata ? readMetadata(entry[1]!) : undefined;
  if (typeof metadata === 'string') return malformed(entry, metadata);
  const body: StoredBody = format
    ? { format, data: fields[1]! }
    : { format: 'fields', data: fields };
  return { body, metadata };
}

function openInAnyOrder(entry: Buffer[]): Opened {
  const metas: Buffer[] = [];
  const bodies: StoredBody[] = [];
  const others: Field[] = [];
  for (const [name, data] of fieldsOf(entry)) {
    const format = formatOf(name);
    if (format) bodies.push({ format, data });
    else if (isExactly(name, META_FIELD_BYTES)) metas.push(data);
    else others.push([name, data]);
  }
  if (metas.length > 1) return malformed(entry, `The entry has more than one ${META_FIELD} field`);
  const metadata = metas[0] && readMetadata(metas[0]);
  if (typeof metadata === 'string') return malformed(entry, metadata);
  if (bodies.length > 1) {
    const names = [...FORMATS.keys()].join(', ');
    return malformed(entry, `The entry has more than one payload field (${names})`, metadata);
  }
  if (bodies[0]) return { body: bodies[0], metadata: withHeaders(metadata, others) };
  if (others.length > 0) return { body: { format: 'fields', data: others.flat() }, metadata };
  return malformed(entry, `The entry has ${META_FIELD} and no payload`, metadata);
}

/** Headers are text, so binary fields are left out. The sender's own headers outrank added fields. */
function withHeaders(metadata: Metadata | undefined, fields: Field[]): Metadata {
  const added = fields
    .filter((field) => field.every((part) => isUtf8(part)))
    .map(([name, value]) => [name.toString(), value.toString()] as const);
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

function malformed(data: Content, reason: string, metadata?: Metadata): Opened {
  return { body: { format: 'malformed', data, reason }, metadata };
}

function formatOf(name: Buffer): 'json' | 'text' | 'bytes' | undefined {
  if (isExactly(name, JSON_FIELD)) return 'json';
  return startsWith(name, RESERVED_BYTES) ? FORMATS.get(name.toString()) : undefined;
}

function isReservedName(part: Buffer, index: number): boolean {
  return index % 2 === 0 && startsWith(part, RESERVED_BYTES);
}

function isExactly(data: Buffer, expected: Buffer): boolean {
  return data.length === expected.length && startsWith(data, expected);
}

/** Runs for every message; at these lengths a loop beats the native call of `Buffer.compare`. */
function startsWith(data: Buffer, prefix: Buffer): boolean {
  for (let i = 0; i < prefix.length; i++) if (data[i] !== prefix[i]) return false;
  return true;
}
