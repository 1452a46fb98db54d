import { ConfigurationError } from '../../support/configuration-error.js';
import type { Rule } from '../../support/rules.js';

/** No zone changes its offset by more than this, or twice within it. */
export const DAY = 86_400_000;

/** `Intl` takes many abbreviations, and picks one meaning: `BST` is Bangladesh, and `EST` has no summer time. */
const ABBREVIATION = /^[a-z]{2,3}t$/i;
/** These are IANA names too, and keep the time that people mean by them. */
const UNAMBIGUOUS = /^(GMT|UCT|CET|EET|MET|WET|HST)$/i;

/** By name in lower case, since making a formatter takes some 30 µs. */
const zones = new Map<string, TimeZone>();

/** The offsets of a zone. A local time is what its clocks show, as epoch milliseconds in UTC. */
export class TimeZone {
  readonly name: string;
  private readonly formatter: Intl.DateTimeFormat;

  private constructor(timeZone: string) {
    this.formatter = new Intl.DateTimeFormat('en', { timeZone, timeZoneName: 'longOffset' });
    this.name = this.formatter.resolvedOptions().timeZone;
  }

  /** Throws if there is no such zone. */
  static named(name: string): TimeZone {
    const key = name.toLowerCase();
    if (!zones.has(key)) zones.set(key, new TimeZone(name));
    return zones.get(key)!;
  }

  /** Milliseconds by which its clocks are ahead of UTC. */
  offsetAt(time: number): number {
    if (this.name === 'UTC') return 0;
    const [, sign, hours = 0, minutes = 0] =
      /GMT([+-])(\d+):(\d+)/.exec(this.formatter.format(time)) ?? [];
    return (sign === '-' ? -1 : 1) * (Number(hours) * 60 + Number(minutes)) * 60_000;
  }

  /** When the offset changes, if it does after `start` and by `end`. The two are at most a day apart. */
  changeBetween(start: number, end: number): number | undefined {
    const offset = this.offsetAt(start);
    if (this.offsetAt(end) === offset) return undefined;
    while (start + 1 < end) {
      const middle = Math.floor((start + end) / 2);
      if (this.offsetAt(middle) === offset) start = middle;
      else end = middle;
    }
    return end;
  }

  /** The local time that follows all those which its clocks have shown before `time`. */
  firstUnshownAt(time: number): number {
    const local = time + this.offsetAt(time - 1);
    const change = this.changeBetween(time - DAY, time - 1);
    return change === undefined ? local : Math.max(local, change + this.offsetAt(change - 1));
  }
}

export const timeZoneRule: Rule = {
  expects: "an IANA zone, such as 'Europe/Berlin'",
  read(value, owner) {
    // Only some versions of Node take an offset, such as `+05:30`, for a zone.
    if (typeof value !== 'string' || !/^\s*[a-z]/i.test(value)) return undefined;
    const name = value.trim();
    if (ABBREVIATION.test(name) && !UNAMBIGUOUS.test(name)) {
      throw new ConfigurationError(
        `${owner}: '${name}' is an abbreviation, which is ambiguous. Give ${timeZoneRule.expects}.`,
      );
    }
    try {
      // Node's versions disagree on which of a zone's names is the main one, so only its case is mended.
      const known = TimeZone.named(name).name;
      return known.toLowerCase() === name.toLowerCase() ? known : name;
    } catch {
      return undefined;
    }
  },
};
