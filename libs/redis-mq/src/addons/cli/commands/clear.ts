import { KINDS } from '../../../message/kinds.js';
import { formatNumber, plural } from '../../../support/format.js';
import { command } from '../command.js';
import { locateTarget, queueOptions } from '../locate.js';
import { yesOption } from '../options.js';
import { withProgress } from '../progress.js';

export const clear = command({
  name: 'clear',
  operands: '<queue>',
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
    const soFar = (done: number): string =>
      `Deleted ${formatNumber(done)} of ${formatNumber(total)}`;
    const count = await withProgress(context, total, soFar, async (onProgress) => {
      if (total > 0) await client.admin.clear(target, { onProgress });
    });
    await report({ ...address, count }, () => [`Deleted ${plural(count, 'message')} of ${label}.`]);
  },
});
