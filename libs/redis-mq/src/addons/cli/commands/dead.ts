import type { DeadLetter } from '../../../message/stored-message.js';
import { plural } from '../../../support/format.js';
import { command } from '../command.js';
import { errorOption, search } from '../dead-letters.js';
import { Failure } from '../failure.js';
import { locateTarget, queueOptions } from '../locate.js';
import { headersText, messageJson, payloadText } from '../messages.js';
import { integer, value } from '../options.js';
import { type Column, pairs, table } from '../table.js';
import { formatTime } from '../times.js';

const COLUMNS: Column<DeadLetter>[] = [
  { title: 'ID', cell: ({ id }) => id },
  { title: 'FAILED', cell: ({ failedAt }) => formatTime(failedAt) },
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
    ...queueOptions,
  },
  async run(context, { limit = 20, offset = 0, error, ...options }, name) {
    const { client, terminal, report } = context;
    const { target, label } = await locateTarget(client, name, options);
    let letters: DeadLetter[] = [];
    let total = 0;
    if (error === undefined) {
      letters = await client.admin.deadLetters(target, { offset, limit });
      total = (await client.admin.countDeadLetters(target)).count;
    } else {
      for await (const letter of search(context, target, error)) {
        if (total++ >= offset && letters.length < limit) letters.push(letter);
      }
    }
    await report(letters.map(messageJson), () => {
      const count = `${plural(total, 'dead letter')} in ${label}${error ? ` with "${error}"` : ''}.`;
      if (letters.length === 0) return [count];
      const next = offset + letters.length;
      const more = next < total ? ` Next page: --offset ${next}` : '';
      return [...table(letters, COLUMNS, terminal.width), '', count + more];
    });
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
    // A scheduled id can die more than once.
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
