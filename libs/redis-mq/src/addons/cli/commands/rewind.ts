import type { GroupTarget } from '../../../admin/target.js';
import { KINDS } from '../../../message/kinds.js';
import { splitId } from '../../../queues/stream/partitioning.js';
import type { StreamPosition } from '../../../queues/stream/terms.js';
import { formatNumber } from '../../../support/format.js';
import type { Client } from '../client.js';
import { command } from '../command.js';
import { Failure, UsageError } from '../failure.js';
import { locate, locateTarget, queueOptions } from '../locate.js';
import { yesOption } from '../options.js';
import { formatTime, place } from '../times.js';

export const rewind = command({
  usage: 'rewind <stream> <to>',
  summary: 'Move a group back to replay entries, or on to skip them',
  description:
    '<to> is 15m (ago), an ISO time with its zone, an entry id to go on after, beginning or latest. ' +
    'It says if the history starts later, and refuses a place in the future.',
  examples: [
    'redis-mq rewind orders 15m',
    'redis-mq rewind orders 2026-03-01T14:30Z -g billing --yes',
  ],
  options: { yes: yesOption, group: queueOptions.group },
  async run({ client, terminal, report }, { yes, group }, name, to) {
    const now = await client.now();
    const position = place(to, '<to>')(now);
    const { kind } = await locate(client, name, undefined, 'Only a stream can be rewound.');
    if (!KINDS[kind].hasGroups) {
      throw new Failure(`"${name}" is a ${KINDS[kind].noun}, which keeps no history to rewind.`);
    }
    const { address, target, label } = await locateTarget(client, name, { kind, group });
    await refuseFuture(client, name, position, now);

    const before = await client.admin.stats(target);
    const [oldest] = await client.admin.range(name, { limit: 1 });
    const begins = oldest && new Date(parseInt(splitId(oldest.id)[1]));
    if (begins && position instanceof Date && position < begins) {
      terminal.note(`The oldest entry that ${name} still has is from ${formatTime(begins)}.`);
    }
    const where = describe(position);
    if (!yes) {
      await terminal.confirm(
        `Move ${label} at ${client.address} to ${where}? All entries after that will run, handled ` +
          `or not, and unread ones before it never will. Its backlog is ${formatNumber(before.waiting)}.`,
      );
    }
    await client.admin.rewindGroup(target as GroupTarget, position);
    const { waiting } = await client.admin.stats(target);
    await report(
      { ...address, to: position, backlog: waiting },
      `Moved ${label} to ${where}. Its backlog was ${formatNumber(before.waiting)} and is ${formatNumber(waiting)}.`,
    );
  },
});

/** Redis would accept a place beyond the end, and the group would skip entries yet to be sent. */
async function refuseFuture(
  client: Client,
  stream: string,
  position: StreamPosition,
  now: number,
): Promise<void> {
  if (position === 'beginning' || position === 'latest') return;
  const time = position instanceof Date ? position.getTime() : parseInt(position);
  if (time <= now || (await client.admin.range(stream, { start: position, limit: 1 })).length > 0)
    return;
  throw new UsageError('<to> lies in the future. To skip all that is waiting, use latest.');
}

function describe(position: StreamPosition): string {
  if (position instanceof Date) return formatTime(position);
  if (position === 'beginning') return 'the beginning';
  return position === 'latest' ? 'the end' : `just after ${position}`;
}
