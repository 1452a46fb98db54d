import type { Row } from '../engine/ledger/browse.js';
import { causeOf } from '../message/cause.js';

/** Dead letters whose errors differ only in ids, numbers and addresses. */
export interface DeadLetterCause {
  /** The error's class, code and text on one line, with `#` for what varies. A long one has a digest in place of its middle. */
  cause: string;
  count: number;
  /** The error of the newest, and when that died. */
  example: string;
  lastFailedAt: Date;
}

/** The causes are bounded, so that errors which all differ cannot fill the memory. */
const MOST_CAUSES = 1_000;

/** A record has a `cause` only where its worker knew more than the error's text tells. */
export function causeIn({ cause, error = '' }: Row['record']): string {
  return cause ?? causeOf(error);
}

export function countCause(
  byCause: Map<string, DeadLetterCause>,
  record: Row['record'],
  failedAt: number,
): void {
  const cause = causeIn(record);
  const example = record.error ?? '';
  const known = byCause.get(cause);
  if (!known && byCause.size >= MOST_CAUSES) return;
  const newest =
    known && known.lastFailedAt.getTime() > failedAt
      ? known
      : { example, lastFailedAt: new Date(failedAt) };
  byCause.set(cause, { ...newest, cause, count: (known?.count ?? 0) + 1 });
}
