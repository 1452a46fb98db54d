import { ConfigurationError } from '../../message/errors.js';
import { wallTime } from '../../support/real-time.js';
import { reasonOf } from '../../support/reason.js';
import { CronExpression } from './cron-expression.js';
import { DAY, TimeZone } from './time-zone.js';

/** When a schedule is due. */
export type Timing = { cron: string; timeZone: string } | { every: number };

/** Finding an occurrence of an expression takes some 30 µs, so a longer run of them counts as this many. */
const MOST_COUNTED = 1_000;
const MOST_CACHED = 5_000;
const CLOCK_SLACK = 5_000;

const cache = new Map<string, Calendar>();

/** The occurrences of a timing, in epoch milliseconds. */
export class Calendar {
  /** The timing as it is stored. Equal timings have equal texts. */
  readonly text: string;
  private readonly cron: { expression: CronExpression; zone: TimeZone } | undefined;
  /** Many schedules share a timing, and ask the same of it. */
  private last = { time: NaN, next: NaN };

  private constructor(readonly timing: Timing) {
    this.text = JSON.stringify(timing);
    if ('every' in timing) return;
    this.cron = {
      expression: new CronExpression(timing.cron),
      zone: TimeZone.named(timing.timeZone),
    };
  }

  static parse(text: string): Calendar {
    const calendar = cache.get(text) ?? new Calendar(JSON.parse(text) as Timing);
    if (cache.set(text, calendar).size > MOST_CACHED) cache.delete(cache.keys().next().value!);
    return calendar;
  }

  /** Takes options that have passed their rules, and refuses those that name no time to come. */
  static of(
    owner: string,
    { cron, every, timeZone = 'UTC' }: { cron?: string; every?: number; timeZone?: string },
  ): Calendar {
    const refuse = (reason: string): never => {
      throw new ConfigurationError(`${owner}${reason}.`);
    };
    if ((cron === undefined) === (every === undefined)) refuse('give either "cron" or "every"');
    if (cron === undefined) {
      if (timeZone !== 'UTC') refuse('"every" counts from the epoch, so it takes no "timeZone"');
      return Calendar.parse(JSON.stringify({ every }));
    }
    const subject = `"cron" is ${JSON.stringify(cron)}`;
    let calendar: Calendar;
    try {
      const text = cron.trim().replace(/\s+/g, ' ');
      CronExpression.check(text);
      calendar = Calendar.parse(JSON.stringify({ cron: text, timeZone }));
    } catch (error) {
      const reason = reasonOf(error).replace(/^CronPattern: |\.$/g, '');
      return refuse(`${subject}: ${reason}`);
    }
    if (calendar.guessFirst().first === Infinity) refuse(`${subject}, which is never due`);
    return calendar;
  }

  /** The first occurrence at or after `time`, or `Infinity`. */
  firstFrom(time: number): number {
    if ('every' in this.timing) return Math.ceil(time / this.timing.every) * this.timing.every;
    if (!(this.last.time <= time && time <= this.last.next))
      this.last = { time, next: this.search(time) };
    return this.last.next;
  }

  /** The first occurrence `since` a little before now, which holds for a store whose clock is not far behind. */
  guessFirst(): { since: number; first: number } {
    const since = wallTime() - CLOCK_SLACK;
    return { since, first: this.firstFrom(since) };
  }

  /** The last occurrence before `end`, given the `first` such. */
  lastBefore(first: number, end: number): number {
    if (this.firstFrom(first + 1) >= end) return first;
    let last = first;
    for (let bound = end; last + 1 < bound;) {
      const middle = Math.ceil((last + bound) / 2);
      const found = this.firstFrom(middle);
      if (found < end) last = found;
      else bound = middle;
    }
    return last;
  }

  /** How many occurrences there are from one to another, with both. */
  count(first: number, last: number): number {
    if ('every' in this.timing) return (last - first) / this.timing.every + 1;
    let count = 1;
    for (let at = first; at < last && count < MOST_COUNTED; count++) at = this.firstFrom(at + 1);
    return count;
  }

  /** Takes the zone's offset as constant, and starts again from any change that comes before the match. */
  private search(from: number): number {
    const { expression, zone } = this.cron!;
    for (;;) {
      const offset = zone.offsetAt(from);
      const start = expression.isFixedTime ? zone.firstUnshownAt(from) : from + offset;
      // A fixed time that the clocks have just skipped is due at once.
      const due = Math.max(expression.firstFrom(start) - offset, from);
      if (due === Infinity) return due;
      const change = zone.changeBetween(from, Math.min(due, from + DAY));
      if (change === undefined && due <= from + DAY) return due;
      // Changes that are more than a day from both ends can neither add a match nor move this one.
      from = change ?? Math.max(from + DAY, due - DAY);
    }
  }
}
