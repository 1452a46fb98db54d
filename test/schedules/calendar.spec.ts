import { execFileSync } from 'node:child_process';
import { describe, expect, it } from '@jest/globals';
import { CronExpression } from '@nestjs/schedule';
import { CronTime } from 'cron';
import fc from 'fast-check';
import { Calendar } from '../../libs/redis-mq/src/queues/schedule/calendar.js';
import { range } from '../support/app.js';

const built = new URL('../../dist/esm/queues/schedule/calendar.js', import.meta.url).href;

function occurrences(calendar: Calendar, from: number, count: number): number[] {
  return Array.from({ length: count }, () => (from = calendar.firstFrom(from) + 1) - 1);
}

describe('an expression', () => {
  const from = Date.parse('2027-02-03T04:05:06.007Z');
  const daysOf = (cron: string) =>
    occurrences(Calendar.of('', { cron }), from, 3).map((at) => new Date(at).toJSON().slice(5, 10));

  function expectAsInCron(cron: string, start = from): void {
    const time = new CronTime(cron, 'UTC');
    let last = new Date(start);
    const theirs = range(4).map(() => +(last = time.getNextDateFrom(last, 'UTC').toJSDate()));
    expect([cron, occurrences(Calendar.of('', { cron }), start + 1, 4)]).toEqual([cron, theirs]);
  }

  it.each([
    ...Object.values(CronExpression),
    '0 9 */1 * MON',
    '0 9 1-31 * MON',
    '0 9 1/1 * MON',
    '0 9 5,* * MON',
    '0 9 */2 * MON',
    '0 9 15 * */1',
    '0 9 15 * 0-6',
    '0 9 15 * 1-7',
    '0 9 15 * SUN-SAT',
    '0 9 15 * 1/1',
    '0 9 * * 1/2',
    '0 9 * * FRI/2',
    '0 9 * * 7/2',
    '0 9 * * SUN/3',
    '@yearly',
    '@monthly',
    '@weekly',
    '@daily',
    '@hourly',
    '@weekdays',
    '@WeekEnds',
    '@minutely',
    '@secondly',
  ])('%s is read as @Cron reads it', (cron) => expectAsInCron(cron));

  it('of random fields is read as @Cron reads it', () => {
    function field(min: number, max: number, names: string[] = []) {
      const value = fc.oneof(fc.constantFrom(min, max), fc.integer({ min, max }));
      const span = fc.tuple(value, value).map((ends) => ends.sort((a, b) => a - b).join('-'));
      const start = fc.oneof(fc.constantFrom('*', ...names), value.map(String), span);
      const item = fc.tuple(start, fc.constantFrom('', '', '/1', '/2', '/3', '/7'));
      return fc
        .array(item, { minLength: 1, maxLength: 2 })
        .map((items) => items.map((parts) => parts.join('')).join());
    }
    // January is always there, since `cron` looks only eight years ahead.
    const months = field(1, 12, ['FEB', 'mar-oct']).map((text) => `${text},1`);
    const weekdays = field(0, 7, ['SUN', 'fri', 'MON-SAT']);
    const fields = [field(0, 59), field(0, 59), field(0, 23), field(1, 31), months, weekdays];
    const start = fc.integer({ min: Date.UTC(2025, 0), max: Date.UTC(2026, 0) });
    fc.assert(
      fc.property(fc.tuple(...fields), fc.nat(1), start, (all, skipped, at) =>
        expectAsInCron(all.slice(skipped).join(' '), at),
      ),
      { seed: 23, numRuns: 200 },
    );
  });

  it.each([
    ['0 9 L * *', ['02-28', '03-31', '04-30']],
    ['0 9 * * 5L', ['02-26', '03-26', '04-30']],
    ['0 0 12 * * ?', ['02-03', '02-04', '02-05']],
    ['0 0 9 15 * ?', ['02-15', '03-15', '04-15']],
    ['0 0 9 ? * MON-TUE', ['02-08', '02-09', '02-15']],
    ['0 9 ? * FRI#2', ['02-12', '03-12', '04-09']],
    ['0 9 14W * *', ['02-15', '03-15', '04-14']],
    ['0 9 LW * ?', ['02-26', '03-31', '04-30']],
    ['0 9 * * FRIL', ['02-26', '03-26', '04-30']],
    ['0 9 * * MON#2', ['02-08', '03-08', '04-12']],
    ['0 9 15 * 0-6#1', ['02-03', '02-04', '02-05']],
    ['0 9 * * SAT-SUN', ['02-06', '02-07', '02-13']],
    ['0 9 * * WED-SAT/2', ['02-03', '02-05', '02-10']],
    ['@annually', ['01-01', '01-01', '01-01']],
    ['@midnight', ['02-04', '02-05', '02-06']],
  ])('%s is due on %j', (cron, days) => expect(daysOf(cron)).toEqual(days));

  it.each([
    ['0 0 9 ? * 2', 'UTC', '02-09T09:00'],
    ['0 9 1 * +MON', 'UTC', '03-01T09:00'],
    ['0 9 * * *', 'BST', '02-04T03:00'],
  ])('%s in %s, which would be refused, still runs where it is stored', (cron, timeZone, next) => {
    expect(Calendar.parse(JSON.stringify({ cron, timeZone })).firstFrom(from)).toBe(
      Date.parse(`2027-${next}Z`),
    );
  });
});

describe('around a change of the clocks', () => {
  const [QUARTER, HOUR, DAY] = [900_000, 3_600_000, 86_400_000];
  const zones = [
    'America/Nuuk',
    'America/Scoresbysund',
    'America/Havana',
    'America/Santiago',
    'America/Asuncion',
    'America/St_Johns',
    'America/New_York',
    'Atlantic/Azores',
    'Africa/Cairo',
    'Africa/Casablanca',
    'Asia/Beirut',
    'Asia/Gaza',
    'Europe/Dublin',
    'Europe/Berlin',
    'Antarctica/Troll',
    'Australia/Lord_Howe',
    'Pacific/Chatham',
  ].map((zone): [string, number] => [zone, 2024]);
  // Samoa skipped a whole day in 2011, and Casey moved by three hours.
  zones.push(['Pacific/Apia', 2011], ['Antarctica/Casey', 2018]);

  /** Each expression with a test of a local time, and whether it names fixed times. */
  const expressions = (weekday: number): [string, (local: Date) => boolean, boolean][] => {
    const at = (hours: number[], minutes: number[]) => (local: Date) =>
      hours.includes(local.getUTCHours()) && minutes.includes(local.getUTCMinutes());
    const quarters = [0, 15, 30, 45];
    return [
      ...[22, 23, 0, 1, 2, 3].flatMap((hour): ReturnType<typeof expressions> => [
        [`0 ${hour} * * *`, at([hour], [0]), true],
        [`15,30 ${hour} * * *`, at([hour], [15, 30]), true],
        [`*/15 ${hour} * * *`, at([hour], quarters), false],
        [
          `45 ${hour} * * ${weekday}`,
          (local) => local.getUTCDay() === weekday && at([hour], [45])(local),
          true,
        ],
      ]),
      ['30 0-23 * * *', at(range(24), [30]), true],
      ['0 * * * *', at(range(24), [0]), false],
      ['30 */6 * * *', at([0, 6, 12, 18], [30]), false],
    ];
  };

  it.each(zones)('is due in %s in %d when a watcher of its clocks says so', (timeZone, year) => {
    const formatter = new Intl.DateTimeFormat('sv', {
      timeZone,
      dateStyle: 'short',
      timeStyle: 'medium',
    });
    const localAt = (time: number) => Date.parse(`${formatter.format(time).replace(' ', 'T')}Z`);
    const changes = range(366)
      .map((day) => Date.UTC(year, 0, day + 1))
      .filter((day) => localAt(day + DAY) - localAt(day) !== DAY);
    expect(changes).not.toEqual([]);
    for (const day of changes) {
      const [start, end] = [day - 3 * DAY, day + 3 * DAY];
      const times = range((end - start) / QUARTER).map((step) => start + step * QUARTER);
      const shown = times.map(localAt);
      const lastBefore = shown.find((local, step) => shown[step + 1] !== local + QUARTER)!;
      for (const [cron, matches, isFixed] of expressions(new Date(lastBefore).getUTCDay())) {
        let reached = shown[0]! - QUARTER;
        const expected = times.filter((_, step) => {
          if (!isFixed) return matches(new Date(shown[step]!));
          let isDue = false;
          while (reached < shown[step]!) isDue = matches(new Date((reached += QUARTER))) || isDue;
          return isDue;
        });
        const calendar = Calendar.of('', { cron, timeZone });
        // Each is asked after an unrelated time, so that the calendar cannot reuse its last answer.
        const starts = [start, ...expected.flatMap((time) => [time - HOUR / 2, time, time + 1])];
        const asked = starts.filter((time) => time >= start && time <= expected.at(-1)!);
        const answers = asked.map((time) => (calendar.firstFrom(0), calendar.firstFrom(time)));
        expect([cron, answers]).toEqual([
          cron,
          asked.map((time) => expected.find((each) => each >= time)),
        ]);
      }
    }
  });

  it.each([
    ['30 23 27 3 *', 'America/Nuuk', '2027-03-28T01:00'],
    ['*/20 30 2 28 3 *', 'Europe/Berlin', '2027-03-28T01:00'],
    ['*/30 2 28 3 *', 'Europe/Berlin', '2028-03-28T00:00'],
    ['30 2 31 10 *', 'Europe/Berlin', '2027-10-31T00:30'],
    ['*/30 2 31 10 *', 'Europe/Berlin', '2027-10-31T00:00'],
  ])('finds %s in %s from months before', (cron, timeZone, next) => {
    const first = Calendar.of('', { cron, timeZone }).firstFrom(Date.UTC(2027, 0));
    expect(new Date(first)).toEqual(new Date(`${next}Z`));
  });
});

describe('on a machine in New York', () => {
  const cases = [
    // A fixed time in the gap runs once, as the gap ends.
    ['30 2 * * *', 'Europe/Berlin', '03-27T12:00', ['03-28T01:00', '03-29T00:30']],
    ['30 2,14 * * *', 'Europe/Berlin', '03-27T20:00', ['03-28T01:00', '03-28T12:30']],
    ['0 0 * * *', 'America/Santiago', '09-04T12:00', ['09-05T04:00', '09-06T03:00']],
    ['30 23 * * *', 'America/Nuuk', '03-27T12:00', ['03-28T01:00', '03-29T00:30']],
    ['15 2 * * *', 'Australia/Lord_Howe', '10-02T00:00', ['10-02T15:30', '10-03T15:15']],
    // One that is repeated runs the first time.
    ['30 2 * * *', 'Europe/Berlin', '10-30T12:00', ['10-31T00:30', '11-01T01:30']],
    ['30 2,14 * * *', 'Europe/Berlin', '10-30T20:00', ['10-31T00:30', '10-31T13:30']],
    ['30 2 * * *', 'Europe/Berlin', '10-31T01:10', ['11-01T01:30']],
    ['30 23 * * *', 'America/Santiago', '04-03T12:00', ['04-04T02:30', '04-05T03:30']],
    ['45 1 * * *', 'Australia/Lord_Howe', '04-03T00:00', ['04-03T14:45', '04-04T15:15']],
    // Hourly ones run whenever the clock shows their minute.
    ['0 * * * *', 'Europe/Berlin', '03-28T00:00', ['03-28T00:00', '03-28T01:00', '03-28T02:00']],
    [
      '0 0-23/1 * * *',
      'Europe/Berlin',
      '10-31T00:00',
      ['10-31T00:00', '10-31T01:00', '10-31T02:00'],
    ],
    ['0 * * * *', 'America/Santiago', '09-05T03:00', ['09-05T03:00', '09-05T04:00', '09-05T05:00']],
    ['0 * * * *', 'America/Santiago', '04-04T02:00', ['04-04T02:00', '04-04T03:00', '04-04T04:00']],
    [
      '0 * * * *',
      'Australia/Lord_Howe',
      '04-03T14:00',
      ['04-03T14:00', '04-03T15:30', '04-03T16:30'],
    ],
    // The machine's own gap is none of theirs.
    ['30 2 * * *', 'UTC', '03-13T12:00', ['03-14T02:30', '03-15T02:30']],
  ] as const;

  it('keeps to daylight saving', () => {
    const program = `
      import { Calendar } from ${JSON.stringify(built)};
      console.log(JSON.stringify(${JSON.stringify(cases)}.map(([cron, timeZone, start, expected]) => {
        let from = Date.parse('2027-' + start + 'Z');
        const next = () => new Date((from = Calendar.of('', { cron, timeZone }).firstFrom(from) + 1) - 1);
        return [cron, timeZone, start, expected.map(() => next().toISOString().slice(5, 16))];
      })));`;
    const output = execFileSync(process.execPath, ['--input-type=module', '--eval', program], {
      env: { TZ: 'America/New_York' },
    });
    expect(JSON.parse(String(output))).toEqual(cases);
  });
});

it('finds and counts the occurrences of a downtime as stepping through them does', () => {
  const timings = fc.constantFrom(
    ...['30 2 * * *', '*/20 * 9 * * *', '0 * * * *'].map((cron) => ({
      cron,
      timeZone: 'Europe/Berlin',
    })),
    { every: 7_001 },
  );
  const start = fc.integer({ min: Date.UTC(2027, 9, 25), max: Date.UTC(2027, 10, 1) });
  fc.assert(
    fc.property(timings, start, fc.integer({ min: 1, max: 30 }), (timing, from, count) => {
      const calendar = Calendar.of('', timing);
      const times = occurrences(calendar, from, count + 1);
      const [first, last] = [times[0]!, times.at(-2)!];
      for (const end of [last + 1, times.at(-1)!])
        expect(calendar.lastBefore(first, end)).toBe(last);
      expect(calendar.count(first, last)).toBe(count);
    }),
    { seed: 16, numRuns: 60 },
  );
});
