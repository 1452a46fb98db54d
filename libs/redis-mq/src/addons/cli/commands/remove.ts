import { targetOf } from '../../../admin/target.js';
import { isGroupless } from '../../../message/kinds.js';
import { command } from '../command.js';
import { labelOf, locate, locateOne, queueOptions } from '../locate.js';
import { flag, text, value, yesOption } from '../options.js';

export const remove = command({
  name: 'remove',
  operands: '<queue>',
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
    const address =
      options.group === undefined
        ? { kind: (await locate(client, name, options.kind)).kind, name }
        : await locateOne(client, name, options);
    const label = labelOf(address);
    const what = isGroupless(address) ? `${label}, with all its groups,` : label;
    if (!yes) await terminal.confirm(`Delete ${what} at ${client.address} for good?`);
    const existed = await client.admin.remove(targetOf(address), { force });
    await report({ ...address, removed: existed }, () => [
      existed ? `Removed ${label}.` : `There was nothing of ${label}.`,
    ]);
  },
});
