import { isGroupless, KINDS } from '../../../message/kinds.js';
import { plural } from '../../../support/format.js';
import { command } from '../command.js';
import { locate, located, locateOne, locateTarget, queueOptions } from '../locate.js';
import { flag, text, value, yesOption } from '../options.js';
import { withProgress } from '../progress.js';

export const clear = command({
  usage: 'clear <queue>',
  summary: 'Delete the messages that wait',
  description:
    'Scheduled and retrying ones go too. Running ones and dead letters stay. Ctrl-C stops it between steps.',
  examples: ['redis-mq clear mails', 'redis-mq clear orders --group billing --yes'],
  options: { yes: yesOption, ...queueOptions },
  async run(context, { yes, ...options }, name) {
    const { client, terminal, report } = context;
    const { address, target, label } = await locateTarget(client, name, options);
    const { backlog, retrying, scheduled } = await client.admin.inspect(target);
    const total = backlog + retrying + (KINDS[address.kind].hasGroups ? 0 : scheduled);
    if (!yes && total > 0) {
      const now = `${plural(total, 'message')} now`;
      await terminal.confirm(`Delete all that waits in ${label} at ${client.address} (${now})?`);
    }
    const count = await withProgress(context, 'Deleted', total, (onProgress) =>
      client.admin.clear(target, { onProgress }),
    );
    await report({ ...address, count }, `Deleted ${plural(count, 'message')} of ${label}.`);
  },
});

export const remove = command({
  usage: 'remove <queue>',
  summary: 'Delete a queue, or one group of a stream',
  description: 'Its history and every key of the library for it go too.',
  examples: ['redis-mq remove mails', 'redis-mq remove orders --group billing --force --yes'],
  options: {
    force: flag('Even with live workers, unfinished messages or dead letters'),
    yes: yesOption,
    ...queueOptions,
    group: value('name', 'Only this group of a stream', text, 'g'),
  },
  async run({ client, terminal, report }, { force, yes, ...options }, name) {
    const { address, target, label } =
      options.group === undefined
        ? located({ kind: (await locate(client, name, options.kind)).kind, name })
        : await locateOne(client, name, options);
    const what = isGroupless(address) ? `${label}, with all its groups,` : label;
    if (!yes) await terminal.confirm(`Delete ${what} at ${client.address} for good?`);
    const removed = await client.admin.remove(target, { force });
    const outcome = removed ? `Removed ${label}.` : `There was nothing of ${label}.`;
    await report({ ...address, removed }, outcome);
  },
});
