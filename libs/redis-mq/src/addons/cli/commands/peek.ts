import type { QueuedMessage } from '../../../message/stored-message.js';
import { targetOf } from '../../../admin/target.js';
import { command } from '../command.js';
import { labelOf, locateOne, queueOptions } from '../locate.js';
import { headersText, messageJson, payloadText } from '../messages.js';
import { choice, flag, integer, refuse, value } from '../options.js';
import { type Column, table } from '../table.js';
import { formatTime } from '../times.js';

const COLUMNS: Column<QueuedMessage>[] = [
  { title: 'ID', cell: ({ id }) => id || undefined },
  { title: 'DUE', cell: ({ dueAt }) => dueAt && formatTime(dueAt) },
  { title: 'ATTEMPTS', cell: ({ attempts }) => attempts || undefined },
  { title: 'ERROR', cell: ({ error }) => error, flexible: true },
  { title: 'HEADERS', cell: headersText, flexible: true },
  { title: 'PAYLOAD', cell: payloadText, flexible: true },
];

export const peek = command({
  name: 'peek',
  operands: '<queue>',
  summary: 'Show the messages that will run next, and take none',
  description: 'Of a partitioned stream, it shows a page of each partition.',
  examples: ['redis-mq peek orders', 'redis-mq peek orders --group billing --state retrying'],
  options: {
    state: choice(['waiting', 'scheduled', 'retrying'], 'Default: waiting'),
    limit: value('count', 'Default: 20', integer(1, 1_000), 'n'),
    offset: value('count', 'Messages to skip', integer(0, 10_000)),
    popFrom: choice(['left', 'right'], "The end of a list to start at. Default: its handler's"),
    newest: flag('Those that will run last, with partitions merged'),
    ...queueOptions,
  },
  async run({ client, terminal, report }, options, name) {
    const { state = 'waiting', limit = 20, offset, popFrom, newest } = options;
    const address = await locateOne(client, name, options);
    if (address.kind !== 'list') refuse({ popFrom }, 'is for lists');
    if (newest) refuse({ offset, popFrom }, 'does not go with --newest');
    const target = targetOf(address);
    const messages = newest
      ? (await client.admin.browse(target, { state, limit, newestFirst: true })).messages
      : await client.admin.peek(target, { state, limit, offset, popFrom });
    const none = `Nothing is ${state} in ${labelOf(address)}${offset ? ` from offset ${offset} on` : ''}.`;
    await report(messages.map(messageJson), () => table(messages, COLUMNS, terminal.width, none));
  },
});
