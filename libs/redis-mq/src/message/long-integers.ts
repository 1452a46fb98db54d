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

/** Whether parsed JSON has a number beyond 2^53. Throws if it nests deeper than the stack. */
export function holdsUnsafeNumber(parsed: unknown): boolean {
  if (typeof parsed === 'number') return Math.abs(parsed) > Number.MAX_SAFE_INTEGER;
  if (typeof parsed !== 'object' || parsed === null) return false;
  if (Array.isArray(parsed)) return parsed.some(holdsUnsafeNumber);
  for (const key in parsed) if (holdsUnsafeNumber(parsed[key as keyof object])) return true;
  return false;
}
