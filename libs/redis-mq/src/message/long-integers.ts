const QUOTE = 0x22;
const BACKSLASH = 0x5c;

/** 9e15 and up. Spelled out, V8 skips ahead through the text; as `\d{15}` it tries every position. */
const MANY_DIGITS = `(?:9|\\d\\d)${'\\d'.repeat(15)}\\d*`;
const HAS_MANY_DIGITS = new RegExp('\\d'.repeat(16));

/** Such an integer with no exponent and the character before it, or their like inside a string. */
const LONG_INTEGER = new RegExp(`(^|[\\s:,[])(-?${MANY_DIGITS})(?:\\.0+)?(?![\\d.eE])`, 'g');

/** Rewrites each integer in valid JSON that is beyond 2^53 and written out in digits. */
export function replaceUnsafeIntegers(json: string, rewrite: (digits: string) => string): string {
  if (!HAS_MANY_DIGITS.test(json)) return json;
  let scanned = 0;
  let inString = false;
  return json.replace(LONG_INTEGER, (match, before: string, digits: string, at: number) => {
    if (Number.isSafeInteger(Number(digits))) return match;
    for (; scanned < at; scanned++) {
      const code = json.charCodeAt(scanned);
      if (code === BACKSLASH) scanned++;
      else if (code === QUOTE) inString = !inString;
    }
    return inString ? match : before + rewrite(digits);
  });
}

/** Whether parsed JSON has a number beyond 2^53. A loop, since JSON can nest deeper than the stack. */
export function holdsUnsafeNumber(parsed: unknown): boolean {
  const pending: object[] = [];
  if (visit(parsed, pending)) return true;
  for (let next; (next = pending.pop());) {
    if (Array.isArray(next)) {
      for (let i = 0; i < next.length; i++) if (visit(next[i], pending)) return true;
    } else {
      for (const key in next) if (visit(next[key as keyof object], pending)) return true;
    }
  }
  return false;
}

/** Gives whether a value is an unsafe number, and leaves an object or array for later. */
function visit(value: unknown, pending: object[]): boolean {
  if (typeof value === 'number') return Math.abs(value) > Number.MAX_SAFE_INTEGER;
  if (typeof value === 'object' && value !== null) pending.push(value);
  return false;
}
