import { Cron } from 'croner';
import { ConfigurationError } from '../../message/errors.js';
import { wallTime } from '../../support/real-time.js';
import { reasonOf } from '../../support/reason.js';

/** When a schedule is due. */
export type Timing = { cron: string; timeZone: string } | { every: number };

/** Finding an occurrence of an expression takes some 60 µs, so a longer run of them counts as this many. */
const MOST_COUNTED = 1_000;
const MOST_CACHED = 5_000;
const CLOCK_SLACK = 5_000;

const cache = new Map<string, Calendar>();

/** The occurrences of a timing, in epoch milliseconds. */
export class Calendar {
  /** The timing as it is stored. Equal timings have equal texts. */
  readonly text: string;
  private readonly cron: Cron | undefined;
  /** Many schedules share a timing, and ask the same of it. */
  private last = { time: NaN, next: NaN };

  private constructor(readonly timing: Timing) {
    this.text = JSON.stringify(timing);
    if ('every' in timing) return;
    // Croner takes text with a colon for a single date.
    if (timing.cron.includes(':')) throw new Error('it has a colon');
    const { length } = timing.cron.split(' ');
    if (length !== 5 && length !== 6 && !timing.cron.startsWith('@'))
      throw new Error(`it has ${length}`);
    this.cron = new Cron(timing.cron, {
      timezone: timing.timeZone,
      // As in `0/5`.
      sloppyRanges: true,
      // Makes `30 2,14 * * *` a fixed time too, which daylight saving neither repeats nor skips.
      fixedTimeRule: 'no-wildcard',
    });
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
      calendar = Calendar.parse(
        JSON.stringify({ cron: cron.trim().replace(/\s+/g, ' '), timeZone }),
      );
    } catch (error) {
      const reason = reasonOf(error).replace(/^CronPattern: |\.$/g, '');
      return refuse(`${subject}, which is no expression of five or six fields: ${reason}`);
    }
    if (calendar.guessFirst().first === Infinity) refuse(`${subject}, which is never due`);
    return calendar;
  }

  /** The first occurrence at or after `time`, or `Infinity`. */
  firstFrom(time: number): number {
    if ('every' in this.timing) return Math.ceil(time / this.timing.every) * this.timing.every;
    if (!(this.last.time <= time && time <= this.last.next))
      this.last = { time, next: this.cron!.nextRun(new Date(time - 1))?.getTime() ?? Infinity };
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
}
