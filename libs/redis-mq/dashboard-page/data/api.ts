import type {
  Action,
  DeadLetterCount,
  Listing,
  MessagePage,
  ActionResult,
  Overview,
  Problem,
  QueueName,
} from '../../src/addons/dashboard/protocol.js';
import { paramsOf } from './route.js';

type Params = [name: string, value: string][];

/** A page of one listing of one queue. */
export interface PageAddress {
  queue: QueueName;
  listing: Listing;
  cursor: string;
}

const READ_TIMEOUT = 30_000;
/** Ids travel in the URL, whose length servers limit. */
const IDS_AT_ONCE = 5;

export class ApiError extends Error {
  constructor(
    readonly code: Problem['code'] | 'offline',
    message: string,
  ) {
    super(message);
  }
}

export async function fetchOverview(): Promise<Overview> {
  return (await call('GET', [['view', 'overview']])).json();
}

export async function fetchDeadCount(queue: QueueName): Promise<DeadLetterCount> {
  return (await call('GET', [['view', 'dead-count'], ...paramsOf(queue)])).json();
}

export async function fetchMessages(address: PageAddress): Promise<MessagePage> {
  return (await call('GET', [['view', 'messages'], ...paramsOfPage(address)])).json();
}

export async function fetchPayload(address: PageAddress, digest: string): Promise<Blob> {
  const params: Params = [['view', 'payload'], ['digest', digest], ...paramsOfPage(address)];
  return (await call('GET', params)).blob();
}

export async function act(
  action: Action,
  queue: QueueName,
  more: Params = [],
): Promise<ActionResult> {
  return (await call('POST', [['action', action], ...paramsOf(queue), ...more])).json();
}

/** Redrives or purges those that had died by `upTo`, and gives how many. With no `ids`, all. */
export async function clearDead(
  action: 'redrive' | 'purge',
  queue: QueueName,
  upTo: string,
  ids?: string[],
): Promise<number> {
  const clear = async (which: Params): Promise<number> =>
    (await act(action, queue, [...which, ['upTo', upTo]])).count;
  if (!ids) return clear([['all', 'true']]);
  let count = 0;
  for (let at = 0; at < ids.length; at += IDS_AT_ONCE) {
    count += await clear(ids.slice(at, at + IDS_AT_ONCE).map((id) => ['id', id]));
  }
  return count;
}

function paramsOfPage({ queue, listing, cursor }: PageAddress): Params {
  return [...paramsOf(queue), ['listing', listing], ['cursor', cursor]];
}

async function call(method: 'GET' | 'POST', params: Params): Promise<Response> {
  const token = new URLSearchParams(location.search).get('token');
  const query = new URLSearchParams(token ? [...params, ['token', token]] : params);
  const response = await fetch(`${location.origin}${location.pathname}?${query.toString()}`, {
    method,
    headers: { 'x-requested-with': 'redis-mq' },
    redirect: 'manual',
    signal: method === 'GET' ? AbortSignal.timeout(READ_TIMEOUT) : null,
  }).catch(() => {
    throw new ApiError('offline', 'The server that hosts this page does not answer.');
  });
  if (response.ok) return response;
  throw await errorOf(response);
}

/** A guard or a proxy answers in a shape of its own. */
async function errorOf(response: Response): Promise<ApiError> {
  const { status, type } = response;
  const { code, message } = Object(await response.json().catch(() => ({}))) as Partial<Problem>;
  if (code && message && ['redis-down', 'refused', 'failed'].includes(code)) {
    return new ApiError(code, message);
  }
  return status === 401 || status === 403 || type === 'opaqueredirect'
    ? new ApiError('refused', 'Your sign-in is no longer accepted. Reload the page.')
    : new ApiError('offline', `The server answered with status ${status}.`);
}
