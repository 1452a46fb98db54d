import { printable } from '../../support/printable.js';
import { formatNumber } from '../../support/format.js';

/** Numbers go to the right. A column in which every cell is `undefined` is left out. */
export type Cell = string | number | undefined;

export interface Column<Row> {
  title: string;
  cell(row: Row): Cell;
  alignRight?: boolean;
  /** Free text, which is cut where it would not fit the terminal. */
  flexible?: boolean;
}

const GAP = '  ';
const NARROWEST = 16;
/** Even in a file, one large payload must not pad every other line to its size. */
const WIDEST_PADDED = 100;

/** Fits the rows to a terminal's width. A pipe or file gets whole lines. */
export function table<Row>(rows: readonly Row[], all: Column<Row>[], ifEmpty?: string): string[] {
  if (rows.length === 0) return ifEmpty ? [ifEmpty] : [];
  const columns = all.flatMap(({ title, flexible, ...column }) => {
    const cells = rows.map((row) => column.cell(row));
    if (cells.every((cell) => cell === undefined)) return [];
    const texts = [title, ...cells.map(textOf)];
    const alignRight = column.alignRight ?? cells.some((cell) => typeof cell === 'number');
    const longest = texts.reduce((most, text) => Math.max(most, text.length), 0);
    return { texts, alignRight, flexible, width: longest };
  });

  let room = (process.stdout.columns || Infinity) - GAP.length * columns.length;
  for (const column of columns) if (!column.flexible) room -= column.width;
  // The narrowest come first, so that the room that they do not need goes to the wider ones.
  const flexible = columns.filter((column) => column.flexible).sort((a, b) => a.width - b.width);
  for (const [index, column] of flexible.entries()) {
    const share = Math.max(Math.floor(room / (flexible.length - index)), NARROWEST);
    const widest = column === columns.at(-1) ? Infinity : WIDEST_PADDED;
    column.width = Math.min(column.width, share, widest);
    room -= column.width;
  }

  return Array.from({ length: rows.length + 1 }, (_, line) =>
    columns
      .map((column) => {
        const text = cut(column.texts[line]!, column.width);
        if (column.alignRight) return text.padStart(column.width);
        return column === columns.at(-1) ? text : text.padEnd(column.width);
      })
      .join(GAP),
  );
}

/** Labels and their values, lined up. A value of `undefined` leaves its line out. */
export function pairs(entries: [label: string, value: Cell][]): string[] {
  const shown = entries.filter(([, value]) => value !== undefined);
  const width = Math.max(...shown.map(([label]) => label.length));
  return shown.map(([label, value]) => label.padEnd(width) + GAP + textOf(value));
}

/** Joins blocks of lines with a blank line between them, and leaves out the empty ones. */
export function paragraphs(...blocks: string[][]): string[] {
  return blocks.flatMap((lines) => (lines.length > 0 ? ['', ...lines] : [])).slice(1);
}

/** A cell is escaped before it is measured, since an escape takes six columns. */
function textOf(cell: Cell): string {
  return typeof cell === 'number' ? formatNumber(cell) : printable(cell ?? '-');
}

function cut(text: string, width: number): string {
  return text.length > width ? `${text.slice(0, width - 1).toWellFormed()}…` : text;
}
