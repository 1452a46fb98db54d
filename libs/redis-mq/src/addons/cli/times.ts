import type { StreamPosition } from '../../queues/stream/terms.js';
import { UNITS } from '../../support/format.js';
import { adviceOnDigits, hasAmbiguousNumber } from '../../support/rules.js';
import { UsageError } from './failure.js';
import type { Parser } from './options.js';

const DURATION = /^(\d+(\.\d+)?(ms|[smhd]))+$/;
const ISO_TIME =
  /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?) ?(Z|[+-]\d\d:?\d\d)?)?$/i;

/** Reads `90s`, `15m` or `1h30m` as milliseconds. A bare number could mean any unit. */
export const duration: Parser<number> = (text, name) => {
  if (!DURATION.test(text) || hasAmbiguousNumber(text)) {
    throw new UsageError(
      `${name} is a duration such as 500ms, 30s, 15m, 1h30m or 2d, not "${text}".${adviceOnDigits(text)}`,
    );
  }
  let total = 0;
  for (const [, count, unit] of text.matchAll(/([\d.]+)([a-z]+)/g)) {
    total += Number(count) * UNITS[unit as keyof typeof UNITS];
  }
  return Math.round(total);
};

/** Reads an ISO time with its zone, a day in UTC, or epoch milliseconds. */
export const instant: Parser<Date> = (text, name) => {
  if (/^\d{13}$/.test(text)) return new Date(Number(text));
  const [, day, clock, zone] = ISO_TIME.exec(text) ?? [];
  // The user, this machine and the logs are often in different zones, so a guess could be hours off.
  if (clock && !zone) {
    throw new UsageError(
      `${name} needs a zone: ${day}T${clock}Z for UTC, or an offset such as +02:00.`,
    );
  }
  const time = new Date(`${day}T${clock ?? '00:00'}${zone?.toUpperCase() ?? 'Z'}`);
  // Date takes 30 February for a day in March.
  if (time.getTime() >= 0 && new Date(day!).toISOString().startsWith(day!)) return time;
  throw new UsageError(`${name} is a time such as 2026-03-01T14:30Z, not "${text}".`);
};

/** A place in a stream, given the time on the clock that makes its ids. */
export type Place = (now: number) => StreamPosition;

export const place: Parser<Place> = (text, name) => {
  // 2026-03 has the form of an entry id too, and as one it would mean the very beginning.
  const isId = /^\d{1,20}-\d{1,20}$/.test(text) && !/^\d{4}-\d\d$/.test(text);
  if (isId || text === 'beginning' || text === 'latest') return () => text;
  if (DURATION.test(text)) return (now) => new Date(Math.max(now - duration(text, name), 0));
  if (/^(\d{13}$|\d{4}-\d\d-\d\d)/.test(text)) {
    const time = instant(text, name);
    return () => time;
  }
  throw new UsageError(
    `${name} is 15m (ago), 2026-03-01T14:30Z, an entry id, beginning or latest, not "${text}".`,
  );
};

/** UTC, to the second. Another program can write a score that is no date at all. */
export function formatTime(time: Date): string {
  return Number.isNaN(time.getTime()) ? 'never' : time.toISOString().replace(/\.\d+Z$/, 'Z');
}
