import type { ApiError } from '../data/api.js';
import { clock } from '../data/format.js';
import { Icon } from '../ui/icon.js';
import { Empty } from '../ui/parts.js';

const TITLES: Record<ApiError['code'], string> = {
  'redis-down': 'No connection to Redis',
  offline: 'No connection to the server',
  refused: 'Access was refused',
  failed: 'The queues could not be read',
};

export function Loading() {
  return (
    <div class="summary skeleton" role="progressbar" aria-label="Loading">
      <div class="card chart" />
      <div class="card chart" />
      <div class="card chart" />
      <div class="card figures" />
    </div>
  );
}

/** For a failure with nothing older to show. */
export function Outage({ error }: { error: ApiError }) {
  return (
    <div class="card alone" role="alert">
      <Empty icon="alert" tone="bad" title={TITLES[error.code]}>
        <p>This page keeps trying, and carries on by itself once it gets an answer.</p>
        <code>{error.message}</code>
      </Empty>
    </div>
  );
}

export function OutageBanner({ error, since }: { error: ApiError; since: number }) {
  return (
    <div class="banner" data-tone="bad" role="alert">
      <Icon name="alert" />
      <p>
        <strong>{TITLES[error.code]}.</strong> These figures are from {clock(since)}. This page
        keeps trying.
        <code>{error.message}</code>
      </p>
    </div>
  );
}
