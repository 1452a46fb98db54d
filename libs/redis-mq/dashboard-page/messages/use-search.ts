import { useEffect, useState } from 'preact/hooks';
import type { OneMessage, QueueName } from '../../src/addons/dashboard/protocol.js';
import { type ApiError, read } from '../data/api.js';

interface Search {
  status: 'running' | 'stopped' | 'done';
  found: OneMessage[];
  searched: number;
  cursor?: string;
  /** How many had been found when it was last started. */
  foundBefore: number;
  error?: ApiError;
}

/** Text that every message holds must not fill the page with them all. */
const FOUND_AT_ONCE = 100;

/** Searches a queue part by part, until it is stopped, has found many, or reaches the end. */
export function useSearch(queue: QueueName, text: string) {
  const [search, setSearch] = useState<Search>({
    status: 'running',
    found: [],
    searched: 0,
    foundBefore: 0,
  });

  useEffect(() => {
    if (search.status !== 'running') return;
    // A reply is used only if the search has not changed since its request.
    const settle = (some: Partial<Search>) =>
      setSearch((now) => (now === search ? { ...search, ...some } : now));
    read('search', queue, { text, cursor: search.cursor }).then(
      ({ messages, upTo, searched, next }) => {
        const found = [...search.found, ...messages.map((message) => ({ message, upTo }))];
        const isEnough = found.length - search.foundBefore >= FOUND_AT_ONCE;
        const status = !next ? 'done' : isEnough ? 'stopped' : 'running';
        settle({ status, found, searched: search.searched + searched, cursor: next });
      },
      (error: ApiError) => settle({ status: 'stopped', error }),
    );
  }, [search]);

  return {
    ...search,
    stop: () =>
      setSearch((now) => (now.status === 'running' ? { ...now, status: 'stopped' } : now)),
    resume: () =>
      setSearch({
        ...search,
        status: 'running',
        foundBefore: search.found.length,
        error: undefined,
      }),
  };
}
