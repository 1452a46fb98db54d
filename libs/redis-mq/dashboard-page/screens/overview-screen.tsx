import { useEffect, useRef, useState } from 'preact/hooks';
import type { QueueReport } from '../../src/addons/dashboard/protocol.js';
import { count, plural } from '../data/format.js';
import { type History, TOTAL } from '../data/history.js';
import { labelOf, needsAttention } from '../data/queues.js';
import { Icon } from '../ui/icon.js';
import { Empty } from '../ui/parts.js';
import { QueueTable } from './queue-table.js';
import { Charts, Counts } from './summary.js';

const FILTERS = {
  All: () => true,
  'Needs attention': needsAttention,
  Streams: ({ kind }) => kind === 'stream',
  Lists: ({ kind }) => kind === 'list',
  Delayed: ({ kind }) => kind === 'delayed',
  Jobs: ({ kind }) => kind === 'job',
} satisfies Record<string, (queue: QueueReport) => boolean>;

type Filter = keyof typeof FILTERS;

export function OverviewScreen({ queues, history }: { queues: QueueReport[]; history: History }) {
  const [filter, setFilter] = useState<Filter>('All');
  const [search, setSearch] = useState('');
  if (queues.length === 0) return <NoQueues />;

  const sought = search.trim().toLowerCase();
  const found = queues.filter((queue) => labelOf(queue).toLowerCase().includes(sought));
  const shown = found.filter(FILTERS[filter]);
  const attentionCount = queues.filter(needsAttention).length;
  return (
    <>
      <header class="heading">
        <div>
          <h1>Overview</h1>
          <p>
            {plural(queues.length, 'queue')}, {attentionCount > 0 ? count(attentionCount) : 'none'}{' '}
            in need of attention
          </p>
        </div>
      </header>
      <Charts queues={queues} samples={history.get(TOTAL)!} />
      <Counts queues={queues} />
      <section class="card" aria-label="Queues">
        <header class="toolbar">
          <div class="segments" role="group" aria-label="Show">
            {(Object.keys(FILTERS) as Filter[]).map((name) => (
              <button type="button" aria-pressed={name === filter} onClick={() => setFilter(name)}>
                {name} <span class="count">{count(found.filter(FILTERS[name]).length)}</span>
              </button>
            ))}
          </div>
          <Search value={search} onChange={setSearch} />
        </header>
        {shown.length > 0 ? (
          <QueueTable queues={shown} history={history} />
        ) : (
          <Empty icon="search" title="No queue matches">
            <p>Try another name or filter.</p>
          </Empty>
        )}
      </section>
    </>
  );
}

function Search({ value, onChange }: { value: string; onChange: (value: string) => void }) {
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => {
    const onKeyDown = (event: KeyboardEvent): void => {
      if (event.key !== '/' || event.target === input.current) return;
      event.preventDefault();
      input.current!.focus();
    };
    addEventListener('keydown', onKeyDown);
    return () => removeEventListener('keydown', onKeyDown);
  }, []);

  return (
    <label class="search">
      <Icon name="search" />
      <input
        ref={input}
        type="search"
        placeholder="Find a queue"
        aria-label="Find a queue"
        aria-keyshortcuts="/"
        value={value}
        onInput={(event) => onChange(event.currentTarget.value)}
      />
      <kbd aria-hidden="true">/</kbd>
    </label>
  );
}

function NoQueues() {
  return (
    <div class="card alone">
      <Empty icon="inbox" title="No queues yet">
        <p>
          A stream, list or delayed set appears here once a handler reads it or a producer sends to
          it. If you expected some, check the Redis address and the key prefix.
        </p>
      </Empty>
    </div>
  );
}
