// A message whose result cannot be stored has still succeeded. The reason is stored in place of the result.

/** No JSON starts like this. */
const MARK = 'unstored:';

export function unstored(reason: string): string {
  return MARK + reason.toWellFormed();
}

/** The reason, if that is what was stored. */
export function whyUnstored(stored: string | undefined): string | undefined {
  return stored?.startsWith(MARK) ? stored.slice(MARK.length) : undefined;
}
