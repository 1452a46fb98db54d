import type { DeadLetterCause } from '../../../admin/causes.js';
import type { FoundMessage } from '../../../admin/message-browser.js';
import { plural } from '../../../support/format.js';
import { command } from '../command.js';
import { deadLetters, errorOption } from '../dead-letters.js';
import { Failure } from '../failure.js';
import { locateTarget, queueOptions } from '../locate.js';
import { headersText, messageJson, payloadText } from '../messages.js';
import { flag, integer, value } from '../options.js';
import { type Column, pairs, table } from '../table.js';
import { formatTime } from '../times.js';

const COLUMNS: Column<FoundMessage>[] = [
  { title: 'ID', cell: ({ id }) => id },
  { title: 'FAILED', cell: ({ failedAt }) => formatTime(failedAt!) },
  { title: 'ATTEMPTS', cell: ({ attempts }) => attempts },
  { title: 'ERROR', cell: ({ error }) => error, flexible: true },
  { title: 'PAYLOAD', cell: payloadText, flexible: true },
];

export const deadList = command({
  name: 'list',
  operands: '<queue>',
  summary: 'List dead letters, oldest first',
  examples: ['redis-mq dead list orders', 'redis-mq dead list orders --error timeout --json'],
  options: {
    limit: value('count', 'Default: 20', integer(1, 10_000), 'n'),
    offset: value('count', 'Dead letters to skip', integer(0)),
    error: errorOption,
    newest: flag('The newest first'),
    ...queueOptions,
  },
  async run(context, { limit = 20, offset = 0, error, newest, ...options }, name) {
    const { client, terminal, report } = context;
    const { target, label } = await locateTarget(client, name, options);
    const letters: FoundMessage[] = [];
    const walk = { error, newestFirst: newest, limit: error ? undefined : offset + limit };
    let total = 0;
    for await (const letter of deadLetters(context, target, walk)) {
      if (total++ >= offset && letters.length < limit) letters.push(letter);
      if (letters.length === limit && !error) break;
    }
    if (!error) total = (await client.admin.countDeadLetters(target)).count;
    await report(letters.map(messageJson), () => {
      const count = `${plural(total, 'dead letter')} in ${label}${error ? ` with "${error}"` : ''}.`;
      if (letters.length === 0) return [count];
      const next = offset + letters.length;
      const more = next < total ? ` Next page: --offset ${next}` : '';
      return [...table(letters, COLUMNS, terminal.width), '', count + more];
    });
  },
});

const CAUSE_COLUMNS: Column<DeadLetterCause>[] = [
  { title: 'COUNT', cell: ({ count }) => count },
  { title: 'LAST', cell: ({ lastFailedAt }) => formatTime(lastFailedAt) },
  { title: 'CAUSE', cell: ({ cause }) => cause },
];

export const deadCauses = command({
  name: 'causes',
  operands: '<queue>',
  summary: 'Count dead letters by cause',
  description:
    'A # stands for an id or a number. Give a cause to redrive or purge with --cause, in single quotes.',
  examples: ['redis-mq dead causes orders'],
  options: queueOptions,
  async run({ client, terminal, report }, options, name) {
    const { target, label } = await locateTarget(client, name, options);
    const onProgress = (count: number): void =>
      terminal.progress(`Counted ${plural(count, 'dead letter')}`);
    const { causes, count } = await client.admin.deadLetterCauses(target, { onProgress });
    await report(causes, () => [
      ...(count > 0 ? [...table(causes, CAUSE_COLUMNS, terminal.width), ''] : []),
      `${plural(count, 'dead letter')} in ${label}.`,
    ]);
  },
});

export const deadShow = command({
  name: 'show',
  operands: '<queue> <id>',
  summary: 'Show a dead letter in full, with its stack',
  examples: ['redis-mq dead show orders 1772375400000-0'],
  options: queueOptions,
  async run({ client, report }, options, name, id) {
    const { target, label } = await locateTarget(client, name, options);
    // An id of a delayed set can be dead-lettered more than once, and this shows the last time.
    const letter = (await client.admin.deadLetters(target, { ids: [id] })).at(-1);
    if (!letter) throw new Failure(`${label} has no dead letter "${id}".`);
    const block = (title: string, body: string): string[] =>
      body ? ['', title, ...body.split(/\r?\n/).map((line) => `  ${line}`)] : [];
    await report(messageJson(letter), () => [
      ...pairs([
        ['Id', letter.id],
        ['Queue', label],
        ['Failed', formatTime(letter.failedAt)],
        ['Attempts', letter.attempts],
        ['Error', letter.error],
        ['Headers', headersText(letter)],
      ]),
      ...block('Payload', payloadText(letter)),
      ...block('Stack', letter.stack),
    ]);
  },
});
