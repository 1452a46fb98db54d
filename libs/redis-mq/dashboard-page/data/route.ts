import { useEffect, useState } from 'preact/hooks';
import type { Listing, QueueName } from '../../src/addons/dashboard/protocol.js';

export type Tab = Listing | 'workers' | 'groups';

const KINDS = ['stream', 'list', 'delayed', 'job'] as const;

export function paramsOf({ kind, name, group }: QueueName): [string, string][] {
  const params: [string, string][] = [[kind, name]];
  return group === undefined ? params : [...params, ['group', group]];
}

export function linkTo(queue: QueueName, tab?: Tab): string {
  const params = new URLSearchParams(paramsOf(queue));
  if (tab) params.set('tab', tab);
  return `#${params.toString()}`;
}

/** The screen that the address names. It is all in the fragment, so the server needs one route. */
export function useRoute(): { queue: QueueName | undefined; tab: string | null } {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => addEventListener('hashchange', () => setHash(location.hash)), []);

  const params = new URLSearchParams(hash.slice(1));
  const kind = KINDS.find((each) => params.has(each));
  return {
    queue: kind && { kind, name: params.get(kind)!, group: params.get('group') ?? undefined },
    tab: params.get('tab'),
  };
}
