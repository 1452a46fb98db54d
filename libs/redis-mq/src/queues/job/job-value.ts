import { types } from 'node:util';
import { InvalidPayloadError } from '../../message/errors.js';
import { readJson, writeJson } from '../../message/json.js';

// A result or a progress value is stored as text: JSON, or bytes in Base64 after this mark.
const BYTES = 'base64:';

/**
 * Throws if the value would not come back as it was given, or has more than `maxSize` bytes.
 * @param subject As in "The result".
 */
export function encodeValue(subject: string, value: unknown, maxSize: number): string {
  const bytes = types.isUint8Array(value) ? value : undefined;
  if (value === undefined) throw new InvalidPayloadError(`${subject} is undefined`);
  // A handler often ends with `Promise.all` of calls that give nothing.
  const json = bytes ? '' : writeJson(value, subject, true);
  const size = bytes?.length ?? Buffer.byteLength(json);
  if (size > maxSize)
    throw new InvalidPayloadError(`${subject} has ${size} bytes, and the limit is ${maxSize}`);
  return bytes ? BYTES + Buffer.from(bytes).toString('base64') : json;
}

export function decodeValue(stored: string | undefined): unknown {
  if (stored === undefined) return undefined;
  return stored.startsWith(BYTES)
    ? Buffer.from(stored.slice(BYTES.length), 'base64')
    : readJson(stored);
}
