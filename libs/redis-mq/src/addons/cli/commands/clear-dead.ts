import type { DeadLetterCount } from '../../../admin/dead-letter-operations.js';
import type { Target } from '../../../admin/target.js';
import { formatNumber, plural } from '../../../support/format.js';
import type { Client } from '../client.js';
import { type Command, command } from '../command.js';
import { errorOption, idsWith } from '../dead-letters.js';
import { EXIT, Failure, UsageError } from '../failure.js';
import { locateTarget, queueOptions } from '../locate.js';
import { flag, text, value, yesOption } from '../options.js';
import { withProgress } from '../progress.js';

export const deadRedrive = clearCommand('redrive', {
  summary: 'Run dead letters again, from their first attempt',
  past: 'Redrove',
  question: (letters) => `Run ${letters} again?`,
});

export const deadPurge = clearCommand('purge', {
  summary: 'Delete dead letters for good',
  past: 'Purged',
  question: (letters) => `Delete ${letters} for good?`,
});

function clearCommand(
  action: 'redrive' | 'purge',
  words: { summary: string; past: string; question: (letters: string) => string },
): Command {
  return command({
    name: action,
    operands: '<queue> [id...]',
    summary: words.summary,
    description:
      'Name them by id, with --error or --cause, or with --all. Any that die while it asks are spared. ' +
      'An id that is not found makes it exit with 1, after the others are done. Ctrl-C stops it between steps.',
    examples: [
      `redis-mq dead ${action} orders 1772375400000-0`,
      `redis-mq dead ${action} orders --error timeout`,
      `redis-mq dead ${action} orders --all --yes`,
    ],
    options: {
      all: flag('Every dead letter of the queue'),
      error: errorOption,
      cause: value('text', 'Only those of one cause, as dead causes gives it', text),
      yes: yesOption,
      ...queueOptions,
    },
    async run(context, { all, error, cause, yes, ...options }, name, ...named) {
      const { client, terminal, report } = context;
      if ([named.length > 0, all, error, cause].filter(Boolean).length !== 1) {
        throw new UsageError(
          'Say which dead letters with one of: their ids, --error, --cause, --all.',
        );
      }
      const { address, target, label } = await locateTarget(client, name, options);
      // `upTo` spares the messages that are dead-lettered during the search or the prompt.
      const { count: dead, upTo } = cause
        ? await countOf(client, target, cause)
        : await client.admin.countDeadLetters(target);
      const ids =
        all || cause
          ? undefined
          : [...new Set(error ? await idsWith(context, target, error) : named)];
      const total = ids?.length ?? dead;
      const isHarmless = total === 0 || (action === 'redrive' && named.length > 0);
      if (!yes && !isHarmless) {
        const which = cause ? ` with the cause "${cause}"` : '';
        const letters = `${plural(total, 'dead letter')}${which} of ${label} at ${client.address}`;
        await terminal.confirm(words.question(letters));
      }

      const soFar = (done: number): string =>
        `${words.past} ${formatNumber(done)} of ${formatNumber(total)}`;
      const count = await withProgress(context, total, soFar, async (onProgress) => {
        if (total > 0) await client.admin[action](target, ids, { onProgress, upTo, cause });
      });
      await report({ ...address, action, count }, () => [
        `${words.past} ${plural(count, 'dead letter')} of ${label}.`,
      ]);
      if (named.length > 0 && count < total) {
        throw new Failure(`No dead letter was found for ${plural(total - count, 'id')}.`);
      }
    },
  });
}

async function countOf({ admin }: Client, target: Target, cause: string): Promise<DeadLetterCount> {
  const { causes, upTo } = await admin.deadLetterCauses(target);
  const found = causes.find((each) => each.cause === cause);
  if (found) return { count: found.count, upTo };
  const known = causes.slice(0, 10).map((each) => each.cause);
  throw new Failure(`No dead letter has the cause "${cause}".`, EXIT.failed, known);
}
