import { type FoundMessage, MESSAGE_STATES } from '../../../admin/message-browser.js';
import { targetOf } from '../../../admin/target.js';
import { formatNumber, plural } from '../../../support/format.js';
import { command } from '../command.js';
import { EXIT } from '../failure.js';
import { labelOf, locateOne, queueOptions } from '../locate.js';
import { messageJson, payloadText } from '../messages.js';
import { choice, integer, text, value } from '../options.js';
import { type Column, table } from '../table.js';

const COLUMNS: Column<FoundMessage>[] = [
  { title: 'STATE', cell: ({ state }) => state },
  { title: 'ID', cell: ({ id }) => id || undefined },
  { title: 'ERROR', cell: ({ error }) => error, flexible: true },
  { title: 'PAYLOAD', cell: payloadText, flexible: true },
];

export const find = command({
  name: 'find',
  operands: '<queue> <text>',
  summary: 'Search the ids, payloads and errors of a queue, in every state',
  description: 'The text is literal, in any case. Ctrl-C stops it, and shows what it has found.',
  examples: ['redis-mq find orders 4711', 'redis-mq find orders timeout --state dead'],
  options: {
    state: choice(MESSAGE_STATES, 'Only this state'),
    limit: value('count', 'Stop at this many. Default: 20', integer(1, 1_000), 'n'),
    cursor: value('cursor', 'Go on where the last search stopped', text),
    ...queueOptions,
  },
  async run({ client, terminal, report }, { state, limit = 20, cursor, ...options }, name, wanted) {
    const address = await locateOne(client, name, options);
    const signal = terminal.interruption();
    const found: FoundMessage[] = [];
    let searched = 0;
    const steps = client.admin.find(targetOf(address), wanted, {
      states: state && [state],
      cursor,
      limit: 1,
    });
    for await (const step of steps) {
      found.push(...step.messages);
      searched += step.searched;
      cursor = step.cursor;
      if (found.length >= limit || signal.aborted) break;
      terminal.progress(`Searched ${formatNumber(searched)}, found ${formatNumber(found.length)}`);
    }
    await report(found.map(messageJson), () => [
      ...(found.length > 0 ? [...table(found, COLUMNS, terminal.width), ''] : []),
      `Found ${formatNumber(found.length)} among ${plural(searched, 'message')} of ${labelOf(address)}.`,
    ]);
    if (cursor) terminal.note(`To search on, add --cursor ${cursor}`);
    if (signal.aborted) return EXIT.interrupted;
    return found.length > 0 ? EXIT.done : EXIT.failed;
  },
});
