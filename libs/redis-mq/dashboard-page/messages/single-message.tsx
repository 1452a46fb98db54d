import { useEffect } from 'preact/hooks';
import type { QueueReport } from '../../src/addons/dashboard/protocol.js';
import { read } from '../data/api.js';
import { KIND_VIEWS } from '../data/kinds.js';
import { linkTo, redirect, type View } from '../data/route.js';
import { useRead } from '../data/use-read.js';
import { useSession } from '../ui/actions.js';
import { Empty, Pending } from '../ui/parts.js';
import { MessageRow } from './message-row.js';

/** The message that the address names. If it has moved, a search for its id takes over. */
export function SingleMessage({ queue, view }: { queue: QueueReport; view: View }) {
  const { tab: listing, cursor, id, digest } = view;
  const { changes, polledAt } = useSession();
  const reading = useRead(
    () => read('message', queue, { listing, cursor, id, digest }),
    [changes],
    listing === 'active' && KIND_VIEWS[queue.kind].hasProgress && polledAt,
  );
  const { value, error } = reading;
  const hasMoved = value ? value.message.listing !== listing : error?.status === 404;
  useEffect(() => {
    if (hasMoved && id) redirect(linkTo(queue, { find: id }));
  }, [hasMoved]);

  if (hasMoved && !id) {
    return (
      <Empty icon="search" title="That message has moved on">
        <p>It has no id to follow. Search for some of its text.</p>
      </Empty>
    );
  }
  if (!value) return <Pending what="This message" error={hasMoved ? undefined : error} />;
  return (
    <ul class="messages">
      <MessageRow queue={queue} {...value} showsState startsOpen />
    </ul>
  );
}
