import type { Overview, QueueName } from '../../src/addons/dashboard/protocol.js';
import type { ApiError } from '../data/api.js';
import { labelOf } from '../data/queues.js';
import { Icon } from './icon.js';
import { Badge, Button } from './parts.js';

const THEME_KEY = 'redis-mq:theme';
const { dataset } = document.documentElement;
dataset.theme = localStorage.getItem(THEME_KEY) ?? 'system';

/** Switching back to the system's own theme follows the system again. */
function switchTheme(): void {
  const opposite = matchMedia('(prefers-color-scheme: dark)').matches ? 'light' : 'dark';
  dataset.theme = dataset.theme === opposite ? 'system' : opposite;
  localStorage.setItem(THEME_KEY, dataset.theme);
}

interface Props {
  queue: QueueName | undefined;
  overview: Overview | undefined;
  error: ApiError | undefined;
}

export function TopBar({ queue, overview, error }: Props) {
  return (
    <header class="top-bar">
      <nav aria-label="Breadcrumb">
        <a class="brand" href="#">
          <span class="logo">
            <Icon name="logo" />
          </span>
          Redis MQ
        </a>
        <a class="crumb" href="#" aria-current={queue ? undefined : 'page'}>
          Queues
        </a>
        {queue && (
          <span class="crumb" aria-current="page">
            {labelOf(queue)}
          </span>
        )}
      </nav>
      {overview?.readOnly && (
        <span class="chip">
          <Icon name="lock" /> Read-only
        </span>
      )}
      {error && <Badge label="Disconnected" tone="bad" />}
      {!error && overview && <Badge label="Live" tone="good" />}
      <Button icon="theme" look="quiet" label="Switch theme" onClick={switchTheme} />
    </header>
  );
}
