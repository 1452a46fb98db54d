import type { RedisMqAdmin } from '../../admin/redis-mq-admin.js';
import { targetOf } from '../../admin/target.js';
import type { PeekState } from '../../engine/ledger/inspector.js';
import { idPrefix } from '../../queues/stream/partitioning.js';
import * as rule from '../../support/rules.js';
import { HttpError } from './http.js';
import { bytesOf, type ListedMessage } from './message-view.js';
import type { Listing, MessagePage, QueueReport } from './protocol.js';

type Page = Omit<MessagePage, 'messages'> & { messages: ListedMessage[] };

const PAGE = 25;
/** The largest offset that `peek` accepts. */
const MAX_PEEK_OFFSET = 10_000;
/** Well below the size at which `peek` ends a page. */
const LARGE_PAGE = 1_000_000;
/** Only `raw` is shown, so nothing needs decoding. */
const codec = 'buffer';

const listingRule = rule.oneOf('waiting', 'scheduled', 'retrying', 'dead', 'history');

/** Reads the page of messages that a query's `listing` and `cursor` name. */
export function readPage(
  admin: RedisMqAdmin,
  queue: QueueReport,
  query: URLSearchParams,
): Promise<Page> {
  const listing = rule.readValue<Listing>(
    'Dashboard',
    'listing',
    query.get('listing'),
    listingRule,
  );
  const cursor = query.get('cursor') || undefined;
  if (listing === 'history') return history(admin, queue, cursor);
  const offset = rule.readValue<number>('Dashboard', 'cursor', cursor ?? 0, rule.integer(0));
  return listing === 'dead' ? dead(admin, queue, offset) : queued(admin, queue, listing, offset);
}

async function dead(admin: RedisMqAdmin, queue: QueueReport, offset: number): Promise<Page> {
  // Taken first, so that it cannot cover a letter that takes a listed id after the page is read.
  const { upTo } = await admin.countDeadLetters(targetOf(queue));
  const found = await admin.deadLetters(targetOf(queue), { offset, limit: PAGE + 1, codec });
  const next = found.length > PAGE ? String(offset + PAGE) : undefined;
  return { messages: found.slice(0, PAGE), next, upTo };
}

/** The admin gives a page of each partition, so the cursor is an offset into every one of them. */
async function queued(
  admin: RedisMqAdmin,
  queue: QueueReport,
  state: PeekState,
  offset: number,
): Promise<Page> {
  const partitions = queue.stream?.partitions ?? 1;
  const limit = Math.ceil(PAGE / partitions);
  const peek = (page: { offset: number; limit: number }): Promise<ListedMessage[]> =>
    admin.peek(targetOf(queue), { ...page, state, codec });
  const found = await peek({ offset, limit });
  const pages = byPartition(found, partitions);
  // Redis ends a page of large messages early. The other pages must then stop at the same offset.
  const step = Math.min(limit, ...pages.filter(isLarge).map((page) => page.length));
  const messages = pages.flatMap((page) => page.slice(0, step));
  const end = offset + step;
  const hasMore =
    messages.length > 0 &&
    end <= MAX_PEEK_OFFSET &&
    (await peek({ offset: end, limit: 1 })).length > 0;
  return { messages, next: hasMore ? String(end) : undefined };
}

function byPartition(messages: ListedMessage[], partitions: number): ListedMessage[][] {
  return Array.from({ length: partitions }, (_, partition) =>
    messages.filter(({ id }) => id.startsWith(idPrefix(partition, partitions))),
  );
}

function isLarge(page: ListedMessage[]): boolean {
  return page.reduce((sum, message) => sum + bytesOf(message).length, 0) > LARGE_PAGE;
}

async function history(admin: RedisMqAdmin, queue: QueueReport, end = '+'): Promise<Page> {
  if (!queue.stream) throw new HttpError(400, 'Only a stream has a history.');
  const found = await admin.range(queue.name, { end, limit: PAGE + 1, newestFirst: true, codec });
  return { messages: found.slice(0, PAGE), next: found[PAGE]?.id };
}
