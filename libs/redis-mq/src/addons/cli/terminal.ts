import { createInterface } from 'node:readline';
import { printable } from '../../support/printable.js';
import { Failure, UsageError } from './failure.js';

const ERASE_LINE = '\r\x1b[K';
const ERASE_SCREEN = '\x1b[H\x1b[J';

/** Milliseconds between reports of progress: redrawn on a terminal, a line each in a log. */
const PROGRESS_INTERVAL = { terminal: 100, log: 2_000 };

/**
 * Writes all of the CLI's output. Every line passes `printable` here, so no command can leak a
 * control character. Results go to standard output, and all else to standard error.
 */
export class Terminal {
  private readonly stop = new AbortController();
  private progressAt = -Infinity;
  private isProgressShown = false;

  constructor() {
    // `print` gets its errors by callback, and a failed note must not end a redrive halfway.
    process.stdout.on('error', () => {});
    process.stderr.on('error', () => {});
  }

  /** Resolves once the lines are written, so that a slow reader slows the command. */
  print(lines: readonly string[]): Promise<void> {
    this.eraseProgress();
    return new Promise((resolve, reject) => {
      process.stdout.write(join(lines), (error?: NodeJS.ErrnoException | null) => {
        if (error?.code === 'EPIPE') this.stop.abort();
        if (error && !this.stop.signal.aborted) reject(error);
        else resolve();
      });
    });
  }

  /** Replaces what a terminal shows, and appends anywhere else. */
  redraw(lines: readonly string[]): Promise<void> {
    if (!process.stdout.isTTY) return this.print([...lines, '']);
    process.stdout.write(ERASE_SCREEN);
    return this.print(lines);
  }

  note(...lines: string[]): void {
    this.eraseProgress();
    process.stderr.write(join(lines.map(withoutLogin)));
  }

  progress(line: string): void {
    const { isTTY } = process.stderr;
    if (performance.now() - this.progressAt < PROGRESS_INTERVAL[isTTY ? 'terminal' : 'log']) return;
    this.progressAt = performance.now();
    this.isProgressShown = isTTY;
    process.stderr.write(isTTY ? ERASE_LINE + printable(line) : join([line]));
  }

  /** Returns only on a yes. */
  async confirm(question: string): Promise<void> {
    if (!process.stdin.isTTY || !process.stderr.isTTY) {
      throw new UsageError(`${question} There is no terminal to ask on: add --yes.`);
    }
    this.eraseProgress();
    process.stderr.write(`${printable(question)} [y/N] `);
    for await (const answer of createInterface({ input: process.stdin })) {
      if (/^y(es)?$/i.test(answer.trim())) return;
      break;
    }
    throw new Failure('Nothing was changed.');
  }

  /**
   * Makes the first Ctrl-C abort the signal, and not end the process. A second one still ends it.
   * The signal also aborts when the output pipe closes.
   */
  interruption(): AbortSignal {
    for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => this.stop.abort());
    return this.stop.signal;
  }

  /** Resolves once standard error is flushed. */
  flush(): Promise<void> {
    this.eraseProgress();
    return new Promise((resolve) => process.stderr.write('', () => resolve()));
  }

  private eraseProgress(): void {
    if (this.isProgressShown) process.stderr.write(ERASE_LINE);
    this.isProgressShown = false;
  }
}

function join(lines: readonly string[]): string {
  return lines.map((line) => `${printable(line)}\n`).join('');
}

/** An error may quote an argument, and that may be a URL in the wrong place. */
function withoutLogin(line: string): string {
  return line
    .replace(/(rediss?:\/\/).*@/is, '$1***@')
    .replace(/(rediss?:\S*password=)\S*/gi, '$1***');
}
