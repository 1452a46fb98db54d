import { stringify, type Options } from 'csv-stringify/sync';
import type { Payment } from './payments.repository.js';

/** A spreadsheet would drop the zeros of `007`, round a long id, and may trim ` =1+1` to a formula. */
const MAY_BE_CONVERTED = /^[\s.\p{Nd}]/u;

const options: Options = {
  columns: ['id', 'day', 'amount', 'memo'],
  record_delimiter: 'windows',
  quoted_string: true,
  // Puts an apostrophe before text that starts like a formula. Negative numbers stay numbers.
  escape_formulas: true,
  cast: {
    string: (text) => (MAY_BE_CONVERTED.test(text) ? `'${text}` : text),
    date: (date) => date.toISOString().slice(0, 10),
  },
};

/** Without the byte order mark, Excel does not read the file as UTF-8. */
export const CSV_HEADER = stringify([], { ...options, header: true, bom: true });

export function toCsv(payments: Payment[]): string {
  const records = payments.map(({ id, day, cents, memo }) => ({
    id: String(id),
    day: new Date(day),
    amount: Number(cents) / 100,
    memo,
  }));
  return stringify(records, options);
}
