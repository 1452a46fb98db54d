import type { QueueName } from '../../src/addons/dashboard/protocol.js';
import { clearDead, type DeadLetters, read } from '../data/api.js';
import { plural, visible } from '../data/format.js';
import { KIND_VIEWS } from '../data/kinds.js';
import { labelOf } from '../data/queues.js';
import { type Task, useSession } from '../ui/actions.js';

const WORDS = {
  redrive: { done: 'Redrove', effect: 'will run again from the first attempt.' },
  purge: { done: 'Purged', effect: 'will be deleted. This cannot be undone.' },
};

export const redriveVerb = ({ kind }: QueueName): string =>
  KIND_VIEWS[kind].redriveVerb ?? 'Redrive';

/** Gives the function that redrives or purges dead letters, once the user has confirmed. With no `letters`, all. */
export function useClearing(queue: QueueName) {
  const { perform } = useSession();
  const taskFor = (action: keyof typeof WORDS, letters: DeadLetters): Task => {
    const { count, cause } = letters;
    const { done, effect } = WORDS[action];
    const verb = action === 'purge' ? 'Purge' : redriveVerb(queue);
    const which = count === 1 ? 'This message' : 'These messages';
    const why = cause ? `, with the cause “${visible(cause)}”,` : '';
    return {
      question: {
        title: `${verb} ${plural(count, 'dead letter')}?`,
        detail: `${which} of ${labelOf(queue)}${why} ${effect}`,
        verb,
        isDestructive: action === 'purge',
      },
      run: async () => `${done} ${plural(await clearDead(action, queue, letters), 'dead letter')}.`,
    };
  };
  return (action: keyof typeof WORDS, letters?: DeadLetters): void => {
    if (letters) return perform(taskFor(action, letters));
    const { hash } = location;
    // The letters are counted first, so that the answer does not cover any that arrive while the question is open.
    read('dead-count', queue).then(
      (all) => hash === location.hash && perform(taskFor(action, all)),
      (error: Error) => perform({ run: () => Promise.reject(error), isRead: true }),
    );
  };
}
