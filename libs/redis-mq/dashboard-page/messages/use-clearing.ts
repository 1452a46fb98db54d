import type { DeadLetterCount, QueueReport } from '../../src/addons/dashboard/protocol.js';
import { clearDead, fetchDeadCount } from '../data/api.js';
import { plural, visible } from '../data/format.js';
import { labelOf } from '../data/queues.js';
import { type Task, usePerform } from '../ui/actions.js';

export type Clear = (action: 'redrive' | 'purge', ids: string[] | 'all') => void;

const WORDS = {
  redrive: { verb: 'Redrive', done: 'Redrove', effect: 'will run again from the first attempt.' },
  purge: { verb: 'Purge', done: 'Purged', effect: 'will be deleted. This cannot be undone.' },
};

/**
 * Gives the function that redrives or purges dead letters, once the user has confirmed.
 * @param listedUpTo The `upTo` of the page on show. In a delayed set, a newer letter can take an id.
 */
export function useClearing(
  queue: QueueReport,
  listedUpTo: string | undefined,
  onCleared: () => void,
): Clear {
  const perform = usePerform();
  const taskFor = (
    action: keyof typeof WORDS,
    { count, upTo }: DeadLetterCount,
    ids?: string[],
  ): Task => {
    const { verb, done, effect } = WORDS[action];
    const which = count === 1 ? 'This message' : 'These messages';
    return {
      question: {
        title: `${verb} ${plural(count, 'dead letter')}?`,
        detail: `${which} of ${visible(labelOf(queue))} ${effect}`,
        verb,
        isDestructive: action === 'purge',
      },
      async run() {
        const cleared = await clearDead(action, queue, upTo, ids).finally(onCleared);
        return `${done} ${plural(cleared, 'dead letter')}.`;
      },
    };
  };
  return (action, ids) => {
    if (ids !== 'all')
      return perform(taskFor(action, { count: ids.length, upTo: listedUpTo! }, ids));
    // Counted now, so that the answer does not cover what dies while the question is open.
    fetchDeadCount(queue).then(
      (all) => perform(taskFor(action, all)),
      (error: Error) => perform({ run: () => Promise.reject(error) }),
    );
  };
}
