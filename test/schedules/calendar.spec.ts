import { execFileSync } from 'node:child_process';
import { describe, expect, it } from '@jest/globals';
import { CronExpression } from '@nestjs/schedule';
import { CronTime } from 'cron';
import fc from 'fast-check';
import { Calendar } from '../../libs/redis-mq/src/queues/schedule/calendar.js';

const built = new URL('../../dist/esm/queues/schedule/calendar.js', import.meta.url).href;

function occurrences(calendar: Calendar, from: number, count: number): number[] {
  return Array.from({ length: count }, () => (from = calendar.firstFrom(from) + 1) - 1);
}

it('reads every CronExpression as @nestjs/schedule does', () => {
  const from = Date.parse('2027-02-03T04:05:06.007Z');
  for (const cron of Object.values(CronExpression)) {
    let last = new Date(from);
    const theirs = [0, 1, 2, 3].map(
      () => +(last = new CronTime(cron, 'UTC').getNextDateFrom(last, 'UTC').toJSDate()),
    );
    expect([cron, occurrences(Calendar.of('', { cron }), from, 4)]).toEqual([cron, theirs]);
  }
});

describe('on a machine in New York', () => {
  const cases = [
    // A fixed time in the gap runs once, as the gap ends.
    ['30 2 * * *', 'Europe/Berlin', '03-27T12:00', ['03-28T01:00', '03-29T00:30']],
    ['30 2,14 * * *', 'Europe/Berlin', '03-27T20:00', ['03-28T01:00', '03-28T12:30']],
    ['0 0 * * *', 'America/Santiago', '09-04T12:00', ['09-05T04:00', '09-06T03:00']],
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
