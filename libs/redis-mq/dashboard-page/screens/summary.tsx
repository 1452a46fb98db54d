import type { QueueReport } from '../../src/addons/dashboard/protocol.js';
import { count, duration } from '../data/format.js';
import type { Sample } from '../data/history.js';
import { figuresOf } from '../data/queues.js';
import { Chart } from '../ui/chart.js';

/** The charts of one queue, or of many together. */
export function Charts({ queues, samples }: { queues: QueueReport[]; samples: Sample[] }) {
  const { oldestAge, retrying } = figuresOf(queues);
  const handled = queues.reduce((sum, { totals }) => sum + totals.handled, 0);
  return (
    <div class="summary">
      <Chart metric="throughput" samples={samples} note={`${count(handled)} handled in all`} />
      <Chart
        metric="failureRate"
        samples={samples}
        note={retrying > 0 ? `${count(retrying)} retrying` : ''}
      />
      <Chart
        metric="backlog"
        samples={samples}
        note={oldestAge === null ? '' : `Oldest has waited ${duration(oldestAge)}`}
      />
    </div>
  );
}

export function Counts({ queues }: { queues: QueueReport[] }) {
  const { workerCount, active, retrying, scheduled, dead } = figuresOf(queues);
  return (
    <dl class="card figures">
      <Figure name="Workers" value={workerCount} />
      <Figure name="In flight" value={active} />
      <Figure name="Retrying" value={retrying} />
      <Figure name="Scheduled" value={scheduled} />
      <Figure name="Dead letters" value={dead} isBad={dead > 0} />
    </dl>
  );
}

function Figure({ name, value, isBad }: { name: string; value: number; isBad?: boolean }) {
  return (
    <div>
      <dt>{name}</dt>
      <dd data-tone={isBad ? 'bad' : undefined}>{count(value)}</dd>
    </div>
  );
}
