import type { Codec } from '../../message/codec.js';

// Packets pass through plain JSON, as on Nest's Redis transport. The library's own JSON is
// stricter, and would change what controllers and callers see.

/** Text that is not JSON is left for the deserializer. */
export function parsePacket(data: Buffer): unknown {
  const text = data.toString();
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

/** What JSON makes of a packet. Any reader of the library can decode it, the admin too. */
export function toJsonValue(packet: unknown): unknown {
  return JSON.parse(JSON.stringify(packet));
}

export const packetCodec: Codec = { encode: JSON.stringify, decode: parsePacket };
