/** Dead letters whose errors differ only in ids, numbers and addresses. */
export interface DeadLetterCause {
  /** The first line of the error, with `#` for what varies. */
  cause: string;
  count: number;
  /** The error of the newest, and when that died. */
  example: string;
  lastFailedAt: Date;
}

const LONGEST_CAUSE = 200;
/** Errors that share nothing must not fill the memory. */
const MOST_CAUSES = 1_000;

const VARYING = [
  /[^\s"'<(]+@[^\s"'>)]+/,
  /\b[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}\b/,
  // A long word with a digit in it is an id.
  /\b(?=[a-z]*\d)[a-z\d]{8,}\b|(?<=_)(?=[a-z]*\d)[a-z\d]{8,}\b/,
  // A status tells causes apart.
  /(?<![a-z\d])(?<!(?:status|code|http|error|answered|returned|responded(?: with)?)\W{1,2}(?=\d{3}\b))\d+(?:[.,:/T-]\d+)*/,
];
const ANY_VARYING = new RegExp(VARYING.map(({ source }) => source).join('|'), 'gi');

export function causeOf(error: string): string {
  const [line] = error
    .trim()
    .slice(0, 2 * LONGEST_CAUSE)
    .split('\n', 1);
  // With no control character, a cause can be typed as it is printed.
  const printable = line!.replace(/[\p{Cc}\p{Cf}]+/gu, ' ');
  return printable.replace(ANY_VARYING, '#').slice(0, LONGEST_CAUSE).toWellFormed().trim() || '#';
}

export function countCause(
  byCause: Map<string, DeadLetterCause>,
  example: string,
  failedAt: number,
): void {
  const cause = causeOf(example);
  const known = byCause.get(cause);
  if (!known && byCause.size >= MOST_CAUSES) return;
  const newest =
    known && known.lastFailedAt.getTime() > failedAt
      ? known
      : { example, lastFailedAt: new Date(failedAt) };
  byCause.set(cause, { ...newest, cause, count: (known?.count ?? 0) + 1 });
}
