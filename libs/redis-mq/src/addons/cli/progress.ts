import { toError } from '../../message/errors.js';
import { formatNumber } from '../../support/format.js';
import type { Context } from './command.js';
import { EXIT, Failure } from './failure.js';

/**
 * Runs work that reports its count after each step, and gives the last count. It shows progress,
 * lets Ctrl-C stop the work between steps, and adds to a failure how far the work got.
 */
export async function withProgress(
  { client, terminal }: Context,
  verb: string,
  total: number,
  work: (onProgress: (count: number) => void) => Promise<unknown>,
): Promise<number> {
  if (total === 0) return 0;
  const signal = terminal.interruption();
  let count = 0;
  const soFar = (): string => `${verb} ${formatNumber(count)} of ${formatNumber(total)}`;
  try {
    await work((done) => {
      count = done;
      if (count >= total) return;
      if (signal.aborted) throw new Failure('Interrupted.', EXIT.interrupted);
      terminal.progress(soFar());
    });
    return count;
  } catch (error) {
    const { message, exitCode } = client.explain(toError(error));
    throw new Failure(message, exitCode, count > 0 ? [`${soFar()} before that.`] : []);
  }
}
