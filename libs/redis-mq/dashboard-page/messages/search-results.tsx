import type { QueueReport } from '../../src/addons/dashboard/protocol.js';
import { count, plural } from '../data/format.js';
import { Button, Empty, Failure } from '../ui/parts.js';
import { MessageRow } from './message-row.js';
import { useSearch } from './use-search.js';

const STATUSES = { running: 'Searching', stopped: 'Stopped', done: 'Finished' };

export function SearchResults({ queue, text }: { queue: QueueReport; text: string }) {
  const { status, found, searched, error, stop, resume } = useSearch(queue, text);
  const total = sizeOf(queue);
  // Jobs that have ended are not counted, so a search can go beyond the total.
  const isWithin = status !== 'done' && searched < total;
  return (
    <>
      <header class="toolbar">
        <p class="note">
          <strong>
            {STATUSES[status]}: {count(found.length)} found
          </strong>{' '}
          in{' '}
          {isWithin
            ? `${count(searched)} of about ${plural(total, 'message')}`
            : plural(searched, 'message')}
        </p>
        {isWithin && <progress aria-label="Searched" value={searched / total} />}
        {status !== 'done' && (
          <Button onClick={status === 'running' ? stop : resume}>
            {status === 'running' ? 'Stop' : 'Continue'}
          </Button>
        )}
      </header>
      {error && <Failure title="The search was interrupted" error={error} />}
      {status === 'done' && found.length === 0 && (
        <Empty icon="search" title="No message matches">
          <p>No id, payload or error that this queue still holds has that text.</p>
        </Empty>
      )}
      <ul class="messages">
        {found.map((each) => (
          <MessageRow queue={queue} {...each} showsState />
        ))}
      </ul>
    </>
  );
}

function sizeOf({ stream, backlog, active, retrying, scheduled, dead }: QueueReport): number {
  return scheduled + Math.max(stream?.length ?? 0, backlog + active + retrying + dead);
}
