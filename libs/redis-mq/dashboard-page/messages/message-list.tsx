import { useEffect, useState } from 'preact/hooks';
import type { Listing, QueueReport } from '../../src/addons/dashboard/protocol.js';
import { clock, count } from '../data/format.js';
import { Button, Empty, Pager } from '../ui/parts.js';
import { MessageRow } from './message-row.js';
import { useClearing } from './use-clearing.js';
import { usePages } from './use-pages.js';

const WORDS: Record<Listing, { order: string; none: string; hint: string }> = {
  waiting: {
    order: 'Next to run first',
    none: 'Nothing is waiting',
    hint: 'Messages that are due, and that no worker has yet, show here.',
  },
  scheduled: {
    order: 'Soonest first',
    none: 'Nothing is scheduled',
    hint: 'Messages sent with a delay or a time show here until they are due.',
  },
  retrying: {
    order: 'Soonest first',
    none: 'Nothing is being retried',
    hint: 'Messages that failed or were postponed show here until their next try.',
  },
  dead: {
    order: 'Oldest first',
    none: 'No dead letters',
    hint: 'Messages that have run out of attempts are kept here, to redrive or purge.',
  },
  history: {
    order: 'Newest first',
    none: 'The stream is empty',
    hint: 'Entries show here, handled or not, until they are trimmed.',
  },
};

interface Props {
  queue: QueueReport;
  listing: Listing;
  /** How many the listing has, by the latest poll. */
  size: number;
  readOnly: boolean;
}

export function MessageList({ queue, listing, size, readOnly }: Props) {
  const { page, error, reload, onPrevious, onNext } = usePages(queue, listing);
  const [checked, setChecked] = useState<string[]>([]);
  const clear = useClearing(queue, page?.upTo, () => (setChecked([]), reload()));
  // Only an empty list reloads by itself, since no row can move while it is being read.
  useEffect(() => {
    if (page?.messages.length === 0) reload();
  }, [size]);

  const { order, none, hint } = WORDS[listing];
  const messages = error ? [] : (page?.messages ?? []);
  const ids = messages.map(({ id }) => id);
  // Only what is on show counts as selected, so nothing unseen is ever acted on.
  const selected = ids.filter((id) => checked.includes(id));
  const canClear = listing === 'dead' && !readOnly && ids.length > 0;
  const scope = selected.length > 0 ? selected : 'all';
  const scopeName = scope === 'all' ? 'all' : 'selected';

  return (
    <>
      <header class="toolbar">
        {canClear && (
          <input
            type="checkbox"
            aria-label="Select this page"
            checked={selected.length === ids.length}
            indeterminate={selected.length > 0 && selected.length < ids.length}
            onChange={(event) => setChecked(event.currentTarget.checked ? ids : [])}
          />
        )}
        <p class="note">
          {selected.length > 0
            ? `${count(selected.length)} selected`
            : page && `${order}, as of ${clock(page.at)}`}
        </p>
        <Button icon="refresh" look="quiet" label="Refresh" onClick={reload} />
        {canClear && (
          <div class="buttons">
            <Button icon="purge" onClick={() => clear('purge', scope)}>
              Purge {scopeName}
            </Button>
            <Button icon="redrive" look="primary" onClick={() => clear('redrive', scope)}>
              Redrive {scopeName}
            </Button>
          </div>
        )}
      </header>
      {error && (
        <Empty icon="alert" tone="bad" title="These messages could not be read">
          <code>{error.message}</code>
        </Empty>
      )}
      {!error && !page && <div class="empty" role="progressbar" aria-label="Loading" />}
      {!error && page?.messages.length === 0 && (
        <Empty icon={listing === 'dead' ? 'check' : 'inbox'} title={none}>
          <p>{hint}</p>
        </Empty>
      )}
      <ul class="messages" data-listing={listing}>
        {messages.map((message, index) => (
          <MessageRow
            key={message.id || `${index} ${message.payload.digest}`}
            message={message}
            address={page!.address}
            clear={canClear ? clear : undefined}
            isSelected={selected.includes(message.id)}
            onSelect={(isOn) =>
              setChecked(
                isOn ? [...selected, message.id] : selected.filter((id) => id !== message.id),
              )
            }
          />
        ))}
      </ul>
      <Pager label={`Page ${page?.number}`} onPrevious={onPrevious} onNext={onNext} />
    </>
  );
}
