import type { QueueName } from '../../src/addons/dashboard/protocol.js';
import type { DeadLetters } from '../data/api.js';
import { useSession } from '../ui/actions.js';
import { Button } from '../ui/parts.js';
import { redriveVerb, useClearing } from './use-clearing.js';

/** Redrive and purge for a row, which `name` tells from the others. */
export function ClearButtons(props: { queue: QueueName; name: string; letters: DeadLetters }) {
  const { queue, name, letters } = props;
  const clear = useClearing(queue);
  if (useSession().readOnly) return null;
  return (
    <div class="row-buttons">
      <Button
        icon="redrive"
        look="quiet"
        label={`${redriveVerb(queue)} ${name}`}
        onClick={() => clear('redrive', letters)}
      />
      <Button
        icon="purge"
        look="quiet"
        label={`Purge ${name}`}
        onClick={() => clear('purge', letters)}
      />
    </div>
  );
}
