import type { Overview, QueueName, QueueReport } from '../../src/addons/dashboard/protocol.js';
import { isGroupless } from '../../src/addons/dashboard/protocol.js';
import { act } from '../data/api.js';
import { count, plural, visible } from '../data/format.js';
import type { History } from '../data/history.js';
import { keyOf, KIND_NAMES, labelOf, statusOf } from '../data/queues.js';
import { linkTo, type Tab } from '../data/route.js';
import { MessageList } from '../messages/message-list.js';
import { usePerform } from '../ui/actions.js';
import { Icon } from '../ui/icon.js';
import { Badge, Button, Empty } from '../ui/parts.js';
import { QueueTable } from './queue-table.js';
import { Charts } from './summary.js';
import { Workers } from './workers.js';

interface Props {
  name: QueueName;
  tab: string | null;
  overview: Overview;
  history: History;
}

export function QueueScreen({ name, tab, overview, history }: Props) {
  const { queues, readOnly } = overview;
  const queue = queues.find((each) => keyOf(each) === keyOf(name));
  if (!queue) return <NoSuchQueue name={name} />;

  const groups = queues.filter((each) => each.kind === 'stream' && each.name === queue.name);
  const tabs = tabsOf(queue, groups.length);
  const [open, , openSize] = tabs.find(([id]) => id === tab) ?? tabs[0]!;
  return (
    <>
      <header class="heading">
        <span class="emblem">
          <Icon name={queue.kind} />
        </span>
        <div>
          <h1>
            {visible(queue.name)}
            {queue.group !== undefined && <span class="group"> / {visible(queue.group)}</span>}
          </h1>
          <p>{factsOf(queue).join(' · ')}</p>
        </div>
        <Badge {...statusOf(queue)} />
        {!readOnly && !isGroupless(queue) && <PauseButton queue={queue} />}
      </header>
      <Charts queues={[queue]} samples={history.get(keyOf(queue))!} />
      <section class="card">
        <nav class="tabs" aria-label="Contents">
          {tabs.map(([id, title, size]) => (
            <a key={id} href={linkTo(queue, id)} aria-current={id === open ? 'page' : undefined}>
              {title}{' '}
              <span class="count" data-tone={id === 'dead' && size > 0 ? 'bad' : undefined}>
                {count(size)}
              </span>
            </a>
          ))}
        </nav>
        {open === 'workers' && <Workers workers={queue.workers} />}
        {open === 'groups' && <QueueTable queues={groups} history={history} />}
        {open !== 'workers' && open !== 'groups' && (
          <MessageList
            key={open}
            queue={queue}
            listing={open}
            size={openSize}
            readOnly={readOnly}
          />
        )}
      </section>
    </>
  );
}

function tabsOf(queue: QueueReport, groupCount: number): [Tab, string, number][] {
  const tabs: [Tab, string, number][] = [
    ['waiting', 'Waiting', queue.backlog],
    ['scheduled', 'Scheduled', queue.scheduled],
    ['retrying', 'Retrying', queue.retrying],
    ['dead', 'Dead letters', queue.dead],
    ['history', 'History', queue.stream?.length ?? 0],
    ['workers', 'Workers', queue.workers.length],
    ['groups', 'Groups', groupCount],
  ];
  if (isGroupless(queue))
    return tabs.filter(([id]) => id === 'history' || id === 'scheduled').reverse();
  return queue.stream ? tabs : tabs.filter(([id]) => id !== 'history' && id !== 'groups');
}

function factsOf({ kind, stream, active, totals }: QueueReport): string[] {
  return [
    KIND_NAMES[kind],
    `${count(active)} in flight`,
    stream && stream.partitions > 1 && plural(stream.partitions, 'partition'),
    stream && !stream.isTrimmed && 'never trimmed',
    totals.recovered > 0 && `${count(totals.recovered)} recovered from lost workers`,
    totals.expired > 0 && `${count(totals.expired)} expired`,
  ].filter((fact) => typeof fact === 'string');
}

function PauseButton({ queue }: { queue: QueueReport }) {
  const perform = usePerform();
  const label = visible(labelOf(queue));
  const pause = () =>
    perform({
      question: {
        title: `Pause ${label}?`,
        detail: 'Its handlers stop in every process until you resume. Running messages finish.',
        verb: 'Pause',
      },
      run: () => act('pause', queue).then(() => `Paused ${label}.`),
    });
  const resume = () => perform({ run: () => act('resume', queue).then(() => `Resumed ${label}.`) });
  return queue.paused ? (
    <Button icon="play" look="primary" onClick={resume}>
      Resume
    </Button>
  ) : (
    <Button icon="pause" onClick={pause}>
      Pause
    </Button>
  );
}

function NoSuchQueue({ name }: { name: QueueName }) {
  return (
    <div class="card alone">
      <Empty icon="search" title="No such queue">
        <p>{visible(labelOf(name))} has been removed, or was never used.</p>
        <a class="button" href="#">
          See all queues
        </a>
      </Empty>
    </div>
  );
}
