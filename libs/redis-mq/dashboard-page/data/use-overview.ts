import { useCallback, useEffect, useRef, useState } from 'preact/hooks';
import type { Overview } from '../../src/addons/dashboard/protocol.js';
import { type ApiError, read } from './api.js';
import { type History, record } from './history.js';

interface OverviewState {
  /** The last overview that was read. It stays through a failure. */
  overview?: Overview;
  history: History;
  error?: ApiError;
}

const INTERVAL = 2_000;
const HIDDEN_INTERVAL = 30_000;

/** Polls the overview, and keeps its history for the charts. */
export function useOverview(): OverviewState & { refresh: () => Promise<void> } {
  const [state, setState] = useState<OverviewState>({ history: new Map() });
  const poll = useRef({ latest: 0, timer: 0 }).current;

  const refresh = useCallback(async (): Promise<void> => {
    clearTimeout(poll.timer);
    const serial = ++poll.latest;
    const update = await read('overview').then(
      (overview) =>
        ({ history, error }: OverviewState) => ({
          overview,
          history: record(history, overview.queues, error !== undefined),
        }),
      (error: ApiError) => (before: OverviewState) => ({ ...before, error }),
    );
    if (serial !== poll.latest) return;
    setState(update);
    const wait = document.hidden ? HIDDEN_INTERVAL : INTERVAL;
    poll.timer = window.setTimeout(() => void refresh(), wait);
  }, []);

  useEffect(() => {
    document.addEventListener('visibilitychange', () => void (document.hidden || refresh()));
    void refresh();
  }, []);

  return { ...state, refresh };
}
