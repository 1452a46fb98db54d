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

export const packetCodec: Codec = { encode: JSON.stringify, decode: parsePacket };
