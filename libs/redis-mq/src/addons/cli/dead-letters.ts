import type { DeadLetter } from '../../message/stored-message.js';
import type { Target } from '../../admin/target.js';
import { plural } from '../../support/format.js';
import type { Context } from './command.js';
import { text, value } from './options.js';

const SEARCH_PAGE = 1_000;

export const errorOption = value('text', 'Only those whose error contains this, in any case', text);

export async function idsWith(context: Context, target: Target, error: string): Promise<string[]> {
  const ids: string[] = [];
  for await (const { id } of search(context, target, error)) ids.push(id);
  return ids;
}

export async function* search(
  { client, terminal }: Context,
  target: Target,
  error: string,
): AsyncGenerator<DeadLetter> {
  const wanted = error.toLowerCase();
  for (let offset = 0; ; offset += SEARCH_PAGE) {
    const page = await client.admin.deadLetters(target, { offset, limit: SEARCH_PAGE });
    yield* page.filter((letter) => letter.error.toLowerCase().includes(wanted));
    if (page.length < SEARCH_PAGE) return;
    terminal.progress(`Searched ${plural(offset + SEARCH_PAGE, 'dead letter')}`);
  }
}
