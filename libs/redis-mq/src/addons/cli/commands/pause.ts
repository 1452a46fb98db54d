import { type Command, command } from '../command.js';
import { UsageError } from '../failure.js';
import { locateTarget, queueOptions } from '../locate.js';
import { refuse, text, value } from '../options.js';

export const pause = pauseCommand('pause', {
  summary: 'Stop the handlers of a queue in every process',
  description:
    'Running messages finish, and sends still work. It lasts until resume, restarts or not. ' +
    'A declared schedule pauses with its job.',
});

export const resume = pauseCommand('resume', { summary: 'End a pause' });

function pauseCommand(
  action: 'pause' | 'resume',
  help: Pick<Command, 'summary' | 'description'>,
): Command {
  const paused = action === 'pause';
  const past = paused ? 'Paused' : 'Resumed';
  return command({
    ...help,
    usage: `${action} [queue]`,
    examples: [`redis-mq ${action} orders`, `redis-mq ${action} --handler Billing.charge`],
    options: {
      handler: value('name', 'Every queue of this handler, in place of a queue', text),
      ...queueOptions,
    },
    async run({ client, report }, { handler, group, kind }, name?: string) {
      if (name !== undefined) {
        refuse({ handler }, "takes the place of a queue's name. Give one of the two");
        const { address, target, label } = await locateTarget(client, name, { group, kind });
        await client.admin[action](target);
        return report({ ...address, paused }, `${past} ${label}.`);
      }
      if (handler === undefined) throw new UsageError('Name a queue, or a handler with --handler.');
      refuse({ group, kind }, "needs a queue's name");
      await client.admin[action]({ handler });
      return report({ handler, paused }, `${past} the queues of ${handler}.`);
    },
  });
}
