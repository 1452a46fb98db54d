/** A class (which may lack its `]`), an escaped character, or any other. */
const TOKEN = /\[(\^?)((?:\\.|[^\]]-.|[^\]])*)\]?|\\?./gs;
const CLASS_MEMBER = /\\(.)|(.)-(.)|(.)/gs;

/** Whether a Redis glob matches a channel. Like Redis, it compares bytes and not characters. */
export function matchesGlob(glob: string, channel: string): boolean {
  const source = bytesOf(glob).replace(TOKEN, (token, negation?: string, members?: string) => {
    if (members !== undefined) return `[${negation}${members.replace(CLASS_MEMBER, rangeOf)}]`;
    if (token === '*') return '.*';
    return token === '?' ? '.' : literal(token.at(-1)!);
  });
  return new RegExp(`^${source}$`, 's').test(bytesOf(channel));
}

function rangeOf(_: string, escaped?: string, from?: string, to?: string, plain?: string): string {
  if (from === undefined) return literal(escaped ?? plain!);
  return (from < to! ? [from, to!] : [to!, from]).map(literal).join('-');
}

function literal(byte: string): string {
  return `\\x${byte.charCodeAt(0).toString(16).padStart(2, '0')}`;
}

function bytesOf(text: string): string {
  return Buffer.from(text).toString('latin1');
}
