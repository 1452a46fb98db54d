import { toError } from '../../message/errors.js';
import type { Context } from './command.js';
import { EXIT, Failure } from './failure.js';

/**
 * Runs work that reports its count after each step, and gives the last count. It shows progress,
 * lets Ctrl-C stop the work between steps, and adds to a failure how far the work got.
 */
export async function withProgress(
  { client, terminal }: Context,
  total: number,
  describe: (count: number) => string,
  work: (onProgress: (count: number) => void) => Promise<unknown>,
): Promise<number> {
  const signal = terminal.interruption();
  let count = 0;
  try {
    await work((done) => {
      count = done;
      if (count >= total) return;
      if (signal.aborted) throw new Failure('Interrupted.', EXIT.interrupted);
      terminal.progress(describe(count));
    });
    return count;
  } catch (error) {
    const { message, exitCode } = client.explain(toError(error));
    throw new Failure(message, exitCode, count > 0 ? [`${describe(count)} before that.`] : []);
  }
}
