import type { FoundMessage } from '../../admin/message-browser.js';
import type { Target } from '../../admin/target.js';
import { plural } from '../../support/format.js';
import type { Context } from './command.js';
import { text, value } from './options.js';

const PAGE = 1_000;

export const errorOption = value('text', 'Only those whose error contains this, in any case', text);

/** Walks the dead letters of a queue, or those with `error` in theirs. */
export async function* deadLetters(
  { client, terminal }: Context,
  target: Target,
  { error, newestFirst, limit = PAGE }: { error?: string; newestFirst?: boolean; limit?: number },
): AsyncGenerator<FoundMessage> {
  const wanted = error?.toLowerCase() ?? '';
  for (let cursor: string | undefined, count = 0; ;) {
    const page = await client.admin.browse(target, {
      state: 'dead',
      cursor,
      newestFirst,
      limit: Math.min(limit, PAGE),
    });
    yield* page.messages.filter((letter) => (letter.error ?? '').toLowerCase().includes(wanted));
    if (!(cursor = page.cursor)) return;
    terminal.progress(`Searched ${plural((count += page.messages.length), 'dead letter')}`);
  }
}

export async function idsWith(context: Context, target: Target, error: string): Promise<string[]> {
  const ids: string[] = [];
  for await (const { id } of deadLetters(context, target, { error })) ids.push(id);
  return ids;
}
