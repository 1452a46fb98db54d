import { isUtf8 } from 'node:buffer';
import { readJson } from './json.js';
import type { Metadata } from './message.js';
import { isObject } from '../support/rules.js';

/** Reads stored metadata, or gives a sentence that says why it cannot. Never throws. */
export function readMetadata(data: Buffer): Metadata | string {
  const value = isUtf8(data) ? readJson(data.toString()) : undefined;
  if (!isObject(value)) return 'The mq1:meta metadata is not a JSON object';
  // Other languages write null for what is absent, and PHP writes [] for an empty object.
  const { headers, key, expiresAt } = value;
  const hasHeaders = headers != null && !(Array.isArray(headers) && headers.length === 0);
  if (hasHeaders && !isObject(headers)) return 'The "headers" of mq1:meta are not an object';
  if (expiresAt != null && !isTime(expiresAt)) return 'The "expiresAt" of mq1:meta is not a number';
  try {
    return {
      headers: isObject(headers)
        ? Object.fromEntries(Object.entries(headers).map(([name, text]) => [name, asText(text)]))
        : undefined,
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
