import type { RedisMqAdmin } from '../../admin/redis-mq-admin.js';
import { type ScheduleTarget, targetOf } from '../../admin/target.js';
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
import { Listings } from './listings.js';
import { bytesOf, viewOf } from './message-view.js';
import { page } from './page.js';
import {
  type Action,
  type ActionResult,
  ACTIONS,
  type Causes,
  type OneMessage,
  type Overview,
  type QueueReport,
  type SchedulePage,
} from './protocol.js';
import { CachedRead } from './cached-read.js';

const viewRule = rule.oneOf(
  'overview',
  'dead-count',
  'causes',
  'keys',
  'schedules',
  'messages',
  'page-before',
  'search',
  'message',
  'payload',
);
const actionRule = rule.oneOf(...ACTIONS);
const MOST_CAUSES = 50;
const SCHEDULES_PAGE = 25;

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
    if (view === 'schedules') return json(await this.schedules(query));
    const { admin } = this;
    const queue = await this.queueOf(query);
    if (view === 'dead-count') return json(await admin.countDeadLetters(targetOf(queue)));
    if (view === 'causes') return json(await this.causes(queue));
    if (view === 'keys') return json(await admin.busiestKeys(jobOf(queue)));

    const listings = new Listings(admin, queue, query);
    if (view === 'messages') return json(await listings.page());
    if (view === 'page-before') return json(await listings.pageBefore());
    if (view === 'search') return json(await listings.search());
    const upTo = await listings.upTo();
    const message = await listings.message();
    if (view === 'message') return json({ message: viewOf(message), upTo } satisfies OneMessage);
    return reply('application/octet-stream', bytesOf(message), {
      'content-disposition': 'attachment',
    });
  }

  private async causes(queue: QueueReport): Promise<Causes> {
    const { causes, ...count } = await this.admin.deadLetterCauses(targetOf(queue));
    return {
      ...count,
      causes: causes
        .slice(0, MOST_CAUSES)
        .map((each) => ({ ...each, lastFailedAt: each.lastFailedAt.getTime() })),
    };
  }

  private async schedules(query: URLSearchParams): Promise<SchedulePage> {
    const job = query.has('job') ? (await this.queueOf(query)).name : undefined;
    const cursor = query.get('cursor') || undefined;
    const page = await this.admin.schedules({ job, cursor, limit: SCHEDULES_PAGE });
    const schedules = page.schedules.map(({ payload: _, nextAt, lastRun, ...rest }) => ({
      ...rest,
      nextAt: nextAt?.getTime(),
      lastRun: lastRun && {
        id: lastRun.id,
        state: lastRun.state,
        endedAt: lastRun.endedAt.getTime(),
      },
    }));
    return { schedules, next: page.cursor };
  }

  private async act(query: URLSearchParams): Promise<ActionResult> {
    if (this.readOnly) throw new HttpError(403, 'This dashboard is read-only.');
    const action = rule.readValue<Action>('Dashboard', 'action', query.get('action'), actionRule);
    const queue = await this.queueOf(query);
    const count = await this.perform(action, queue, query).finally(() =>
      this.overview.invalidate(),
    );
    return { count: Number(count ?? 0) };
  }

  private async perform(
    action: Action,
    queue: QueueReport,
    query: URLSearchParams,
  ): Promise<number | boolean | void> {
    const { admin } = this;
    const schedule = (): ScheduleTarget => ({
      ...jobOf(queue),
      schedule: query.get('schedule') ?? '',
    });
    switch (action) {
      case 'redrive':
      case 'purge': {
        const [upTo, cause] = ['upTo', 'cause'].map((name) => query.get(name) ?? undefined);
        return admin[action](targetOf(queue), idsOf(query), { upTo, cause });
      }
      case 'cancel':
        return admin.cancel(jobOf(queue), query.get('id') ?? '', {
          serial: query.get('serial') ?? undefined,
        });
      case 'run-schedule':
        return (await admin.trigger(schedule())).added;
      case 'pause-schedule':
        return admin.pause(schedule());
      case 'resume-schedule':
        return admin.resume(schedule());
      default:
        return admin[action](targetOf(queue));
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
  const ways = [ids.length > 0, query.has('cause'), query.get('all') === 'true'];
  if (ways.filter(Boolean).length !== 1)
    throw new HttpError(400, 'Give one of "id", "cause" and "all=true".');
  return ids.length > 0 ? ids : undefined;
}

function jobOf({ kind, name }: QueueReport): { job: string } {
  if (kind === 'job') return { job: name };
  throw new HttpError(400, 'That is for jobs only.');
}
