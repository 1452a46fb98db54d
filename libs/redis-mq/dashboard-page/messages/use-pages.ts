import { useEffect, useState } from 'preact/hooks';
import type { Listing, MessagePage, QueueName } from '../../src/addons/dashboard/protocol.js';
import { fetchMessages, type PageAddress } from '../data/api.js';

interface Loaded extends MessagePage {
  address: PageAddress;
  at: number;
  /** From 1. */
  number: number;
}

/** Pages through a listing. It reads only when asked, so nothing moves while it is being read. */
export function usePages(queue: QueueName, listing: Listing) {
  const [cursors, setCursors] = useState(['']);
  const [page, setPage] = useState<Loaded>();
  const [error, setError] = useState<Error>();

  useEffect(() => {
    let isWanted = true;
    const address = { queue, listing, cursor: cursors.at(-1)! };
    fetchMessages(address).then(
      (found) => {
        if (!isWanted) return;
        const hasEmptied = found.messages.length === 0 && cursors.length > 1;
        if (hasEmptied) return setCursors(cursors.slice(0, -1));
        setPage({ ...found, address, at: Date.now(), number: cursors.length });
        setError(undefined);
      },
      (failure: Error) => isWanted && setError(failure),
    );
    return () => void (isWanted = false);
  }, [cursors]);

  const { next, number = 1 } = page ?? {};
  return {
    page,
    error,
    reload: () => setCursors((before) => [...before]),
    onPrevious: number > 1 ? () => setCursors(cursors.slice(0, number - 1)) : undefined,
    onNext: next ? () => setCursors([...cursors.slice(0, number), next]) : undefined,
  };
}
