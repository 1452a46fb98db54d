import { ConfigurationError } from '../../message/errors.js';
import { splitId } from './partitioning.js';
import * as rule from '../../support/rules.js';

/** Where to start in a stream: just after an entry id, or at the first entry from a `Date` on. */
export type StreamPosition = 'beginning' | 'latest' | Date | (string & {});

export const entryIdRule: rule.Rule = rule.matching(
  "an entry id such as '1700000000000-0'",
  (value) =>
    typeof value === 'string' &&
    /^\d{1,20}(-\d{1,20})?$/.test(value) &&
    value.split('-').every((part) => BigInt(part) < 2n ** 64n),
);

const anyPosition = rule.either(rule.oneOf('beginning', 'latest'), entryIdRule, rule.date, {
  expects: 'an ISO time with its zone',
  read: (value, owner) =>
    typeof value === 'string' && /^\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:?\d\d)$/.test(value)
      ? rule.date.read(new Date(value), owner)
      : undefined,
});

export const positionRule: rule.Rule = {
  expects: anyPosition.expects,
  read(value, owner) {
    if (typeof value !== 'string' || splitId(value)[0] === undefined) {
      return anyPosition.read(value, owner);
    }
    throw new ConfigurationError(
      `${owner}: an id such as '3/1700000000000-0' is a place in one partition, and says nothing of ` +
        "the others. Give a Date, or name that partition, as in 'orders:3', with the id after the slash.",
    );
  },
};

/** The id that reading continues after, or `'$'` for wherever the stream ends at the time. */
export function idBefore(position: StreamPosition): string {
  if (position === 'beginning') return '0-0';
  if (position === 'latest') return '$';
  if (typeof position === 'string') return position.includes('-') ? position : `${position}-0`;
  return position.getTime() === 0 ? '0-0' : `${position.getTime() - 1}-${2n ** 64n - 1n}`;
}
