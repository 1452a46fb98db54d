import { Cron, CronPattern } from 'croner';

const NICKNAMES = new Map([
  ['@yearly', '0 0 1 1 *'],
  ['@annually', '0 0 1 1 *'],
  ['@monthly', '0 0 1 * *'],
  ['@weekly', '0 0 * * 0'],
  ['@weekdays', '0 0 * * 1-5'],
  ['@weekends', '0 0 * * 0,6'],
  ['@daily', '0 0 * * *'],
  ['@midnight', '0 0 * * *'],
  ['@hourly', '0 * * * *'],
  ['@minutely', '* * * * *'],
  ['@secondly', '* * * * * *'],
]);

/** What croner would misread, or refuse without naming the cause. The first that matches is given. */
const FAULTS: [RegExp, string][] = [
  [/^@/, `its name is none of ${[...NICKNAMES.keys()].join(', ')}`],
  [/^(CRON_)?TZ=/i, 'it starts with a zone, which belongs in "timeZone"'],
  [/:/, 'it has a colon, and so is no expression of five or six fields'],
  [/ [/,-]|[/,-] /, 'it has a space beside a "/", "," or "-", which splits a field in two'],
  [/(^|,)\//, 'a step has nothing before its "/". Write a step as in "*/5"'],
  [/^,|,,|,$/, 'a list has an empty item'],
  [/\bH\b/i, '"H" belongs to Jenkins, another dialect of cron'],
  [/[+~]/, '"+" and "~" belong to other dialects of cron'],
  [/ \d{4}\S*$/, 'it ends with a year. Give five or six fields, of which the weekday is the last'],
  [
    /\?(?!( \S+ \S+)?$)/,
    'it has a "?" outside the two day fields, as in the dialect of AWS, whose last field is a year',
  ],
  [
    /\?.*[ ,-]\d\S*$/,
    '"?" belongs to Quartz and AWS, whose weekdays count from 1 for Sunday. Name the weekday, as in "MON"',
  ],
];

/** Allows a step from a number, as in `0/5`. */
const SYNTAX = { sloppyRanges: true };
/** What croner notes of a weekday that no `#` or `L` limits to some weeks of the month. */
const EVERY_WEEK = new CronPattern('* * * * *').dayOfWeek[0];

/** A cron expression, read as `@Cron` reads it. It knows local times only, and no zone. */
export class CronExpression {
  /** Whether it names times of the day, which daylight saving neither skips nor repeats. */
  readonly isFixedTime: boolean;
  private readonly cron: Cron;

  /** @param text Has single spaces between its fields. */
  constructor(text: string) {
    const fields = (NICKNAMES.get(text.toLowerCase()) ?? text).split(' ');
    if (fields.length === 5) fields.unshift('0');
    if (fields.length !== 6)
      throw new Error(`it is no expression of five or six fields, since it has ${fields.length}`);
    // A step from one weekday runs up to 7, which is Sunday. Croner would stop at 6.
    fields[5] = fields[5]!.replace(/(?<=^|,)(\w+)\//g, '$1-7/');
    // A day matches if either day field does, unless one allows every day. Croner sees that only in a "*".
    const { day, dayOfWeek } = new CronPattern(fields.join(' '), undefined, SYNTAX);
    if (day.every(Boolean)) fields[3] = '*';
    if (dayOfWeek.every((weeks) => weeks === EVERY_WEEK)) fields[5] = '*';
    this.cron = new Cron(fields.join(' '), { ...SYNTAX, utcOffset: 0 });
    this.isFixedTime = !/[*/?]/.test(`${fields[1]} ${fields[2]}`);
  }

  /** Throws the reason if the text is ambiguous, or of another dialect. */
  static check(text: string): void {
    if (NICKNAMES.has(text.toLowerCase())) return;
    const fault = FAULTS.find(([pattern]) => pattern.test(text));
    if (fault) throw new Error(fault[1]);
  }

  /** The first local time at or after this one that matches, or `Infinity`. */
  firstFrom(local: number): number {
    return this.cron.nextRun(new Date(local - 1))?.getTime() ?? Infinity;
  }
}
