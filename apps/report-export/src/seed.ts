import type { InStatement } from '@libsql/client/sqlite3';

/** What users type, with some that a spreadsheet would run, round or garble. */
const MEMOS = [
  'Monthly plan',
  'Desk, chair and a 27" screen',
  'First line\nsecond line',
  'Café, 東京, 🧾',
  '=1+1',
  '-20% agreed',
  '@billing please check',
  '007',
];

/** Fills an empty table with the same payments every time, of two tenants in 2025. Ids pass 2^53. */
export const seed = (rows: number): InStatement => ({
  sql: `
    WITH RECURSIVE numbers (n) AS (
      SELECT 0 WHERE NOT EXISTS (SELECT 1 FROM payments)
      UNION ALL
      SELECT n + 1 FROM numbers WHERE n + 1 < :rows
    )
    INSERT INTO payments (id, tenant, day, cents, memo)
    SELECT 7000000000000000001 + n,
           iif(n % 2 = 0, 'acme', 'globex'),
           date('2025-01-01', (n * 365 / :rows) || ' days'),
           n * 7919 % 50000 - 5000,
           :memos ->> (n / 2 % json_array_length(:memos))
    FROM numbers`,
  args: { rows: BigInt(rows), memos: JSON.stringify(MEMOS) },
});
