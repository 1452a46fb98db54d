/** What Redis accepts as a value. */
export type Bytes = string | Buffer;

/** A message as Redis holds it: the flat fields of a stream entry, or one value. */
export type Content = Buffer | Buffer[];

/** Text that travels beside a payload. */
export type MessageHeaders = Readonly<Record<string, string>>;

/** What a message carries besides its payload. */
export interface Metadata {
  headers?: MessageHeaders;
  /** The ordering key. */
  key?: string;
  /** Epoch milliseconds after which the message is not handled. */
  expiresAt?: number;
  /** The payload is `undefined`, which JSON lacks. It is written as `null`. */
  void?: boolean;
}

/** An encoded payload. `bare` is a value whose writer did not say what it is. */
export type Body<Data extends Bytes = Bytes> =
  { format: 'json' | 'text' | 'bytes' | 'bare'; data: Data } | { format: 'fields'; data: Data[] };

/** A payload as it was found in Redis. A `malformed` one holds the whole message. */
export type StoredBody =
  | Body<Buffer>
  | { format: 'void'; data: Buffer }
  | { format: 'malformed'; data: Content; reason: string };

/** The length of a message in bytes. */
export function sizeOf(content: Bytes | readonly Bytes[]): number {
  if (!Array.isArray(content)) return lengthOf(content as Bytes);
  let size = 0;
  for (const part of content as Bytes[]) size += lengthOf(part);
  return size;
}

function lengthOf(data: Bytes): number {
  return typeof data === 'string' ? Buffer.byteLength(data) : data.length;
}

/** Encodes text, and leaves bytes as they are. */
export function toBuffer(data: Bytes): Buffer {
  return typeof data === 'string' ? Buffer.from(data) : data;
}
