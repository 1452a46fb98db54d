import type { QueueReport } from '../../src/addons/dashboard/protocol.js';
import { read } from '../data/api.js';
import { count, moment, plural, relative, visible } from '../data/format.js';
import { useRead } from '../data/use-read.js';
import { useSession } from '../ui/actions.js';
import { useFew } from '../ui/few.js';
import { Button, Pending } from '../ui/parts.js';
import { ClearButtons } from './clear-buttons.js';

/** Dead letters by cause. Counting reads them all, so it is never polled. */
export function Causes({ queue }: { queue: QueueReport }) {
  const { changes } = useSession();
  const { value, error, reload } = useRead(() => read('causes', queue), [changes]);
  const [causes, more] = useFew(value?.causes ?? []);
  const unlisted = value?.causes.reduce((left, each) => left - each.count, value.count);
  return (
    <section class="causes" aria-label="Causes">
      <header class="toolbar">
        <h2>By cause</h2>
        <p class="note">
          {value && `${plural(value.count, 'dead letter')} counted`}
          {Boolean(unlisted) && `, ${count(unlisted!)} of them with rarer causes`}
          {value && value.count !== queue.dead && `; now ${count(queue.dead)}`}
        </p>
        <Button icon="refresh" look="quiet" label="Count again" onClick={reload} />
      </header>
      {!value && <Pending what="The causes" error={error} />}
      <table>
        <tbody>
          {causes.map(({ cause, count: size, example, lastFailedAt }) => (
            <tr key={cause}>
              <td class="number">
                <span class="count" data-tone="bad">
                  {count(size)}
                </span>
              </td>
              <th scope="row" class="wide" title={visible(example)}>
                {visible(cause)}{' '}
                <span class="note" title={moment(lastFailedAt)}>
                  last {relative(lastFailedAt)}
                </span>
              </th>
              <td>
                <ClearButtons
                  queue={queue}
                  name={`all with ${visible(cause)}`}
                  letters={{ cause, count: size, upTo: value!.upTo }}
                />
              </td>
            </tr>
          ))}
        </tbody>
      </table>
      {more}
    </section>
  );
}
