import type { RedisMqAdmin } from '../../admin/redis-mq-admin.js';
import { targetOf } from '../../admin/target.js';
import { wallTime } from '../../support/real-time.js';
import * as rule from '../../support/rules.js';
import { type AccessCheck, requireOwnPage } from './access.js';
import {
  failure,
  type HttpReply,
  type HttpRequest,
  json,
  queryOf,
  HttpError,
  reply,
} from './http.js';
import { readPage } from './listings.js';
import { bytesOf, digestOf, viewOf } from './message-view.js';
import { page } from './page.js';
import type { Action, MessagePage, ActionResult, Overview, QueueReport } from './protocol.js';
import { CachedRead } from './cached-read.js';

const viewRule = rule.oneOf('overview', 'dead-count', 'messages', 'payload');
const actionRule = rule.oneOf('pause', 'resume', 'redrive', 'purge');

/** The dashboard as a function from request to reply, tied to no server or framework. */
export class Dashboard {
  private readonly overview: CachedRead<Overview>;

  constructor(
    private readonly admin: RedisMqAdmin,
    private readonly checks: readonly AccessCheck[],
    private readonly readOnly: boolean,
  ) {
    this.overview = new CachedRead(async () => ({
      at: wallTime(),
      readOnly,
      queues: await admin.queues(),
    }));
  }

  /** Never rejects. */
  handle(request: HttpRequest): Promise<HttpReply> {
    return this.route(request).catch(failure);
  }

  private async route(request: HttpRequest): Promise<HttpReply> {
    for (const check of this.checks) check(request);
    const query = queryOf(request);
    const isRead = request.method === 'GET' || request.method === 'HEAD';
    if (isRead && !query.has('view')) return page;
    if (!isRead && request.method !== 'POST') {
      throw new HttpError(405, 'Use GET or POST.', { allow: 'GET, HEAD, POST' });
    }
    requireOwnPage(request);
    return isRead ? await this.show(query) : json(await this.act(query));
  }

  private async show(query: URLSearchParams): Promise<HttpReply> {
    const view = rule.readValue<string>('Dashboard', 'view', query.get('view'), viewRule);
    if (view === 'overview') return json(await this.overview.get());
    const queue = await this.queueOf(query);
    if (view === 'dead-count') return json(await this.admin.countDeadLetters(targetOf(queue)));

    const { messages, ...rest } = await readPage(this.admin, queue, query);
    if (view === 'messages') {
      return json({ messages: messages.map(viewOf), ...rest } satisfies MessagePage);
    }
    const bytes = messages.map(bytesOf).find((each) => digestOf(each) === query.get('digest'));
    if (!bytes) throw new HttpError(404, 'That message is no longer there. Refresh the list.');
    return reply('application/octet-stream', bytes, { 'content-disposition': 'attachment' });
  }

  private async act(query: URLSearchParams): Promise<ActionResult> {
    if (this.readOnly) throw new HttpError(403, 'This dashboard is read-only.');
    const action = rule.readValue<Action>('Dashboard', 'action', query.get('action'), actionRule);
    const target = targetOf(await this.queueOf(query));
    try {
      if (action === 'redrive' || action === 'purge') {
        const upTo = query.get('upTo') ?? undefined;
        return { count: await this.admin[action](target, idsOf(query), { upTo }) };
      }
      await this.admin[action](target);
      return { count: 0 };
    } finally {
      this.overview.invalidate();
    }
  }

  /** Only a listed queue will do: any other name would open the rest of Redis to the page. */
  private async queueOf(query: URLSearchParams): Promise<QueueReport> {
    const { queues } = await this.overview.get();
    const queue = queues.find(
      ({ kind, name, group = null }) => query.get(kind) === name && query.get('group') === group,
    );
    if (!queue) throw new HttpError(404, 'There is no such queue.');
    return queue;
  }
}

/** `all=true` is required, so that a request which has lost its ids cannot empty a queue. */
function idsOf(query: URLSearchParams): string[] | undefined {
  const ids = query.getAll('id');
  const isAll = query.get('all') === 'true';
  if (isAll === ids.length > 0) throw new HttpError(400, 'Give either "id" or "all=true".');
  return isAll ? undefined : ids;
}
