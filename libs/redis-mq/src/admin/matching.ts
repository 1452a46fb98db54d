import type { Row } from '../engine/ledger/browse.js';

const ESCAPE = /\\(?:u[\da-f]{4}|["\\/bfnrt])/gi;
/** JSON can be a string inside JSON. */
const MOST_UNESCAPES = 2;

/** Matches text literally and in any case, however JSON has spelt it. */
export function matcherOf(text: string): (id: string, row: Row) => boolean {
  const wanted = text.trim().toLowerCase().normalize();
  const isAscii = Buffer.byteLength(wanted) === wanted.length;
  const holds = (stored: string, unescapes: number = MOST_UNESCAPES): boolean =>
    (isAscii ? stored : stored.normalize()).toLowerCase().includes(wanted) ||
    (unescapes > 0 && stored.includes('\\') && holds(unescaped(stored), unescapes - 1));
  return (id, { content, record, details }) =>
    holds(id) || holds(record.error ?? '') || textsOf(content, details).some((each) => holds(each));
}

/** The names of the library's own fields are no part of a message. A job adds its progress and result. */
function textsOf(content: Row['content'], details: unknown): string[] {
  const parts = [content, ((details ?? []) as unknown[]).slice(2)].flat();
  return parts.flatMap((part) =>
    Buffer.isBuffer(part) ? part.toString().replace(/^mq1:\w+/, '') : [],
  );
}

function unescaped(json: string): string {
  return json.replace(ESCAPE, (escape) =>
    /^\\[UBFNRT]/.test(escape) ? escape : (JSON.parse(`"${escape}"`) as string),
  );
}
