import type { FoundMessage } from '../../admin/message-browser.js';
import { MESSAGE_STATES } from '../../admin/message-browser.js';
import type { RedisMqAdmin } from '../../admin/redis-mq-admin.js';
import { targetOf } from '../../admin/target.js';
import { isGroupless } from '../../message/kinds.js';
import { monotonicTime } from '../../support/real-time.js';
import * as rule from '../../support/rules.js';
import { HttpError } from './http.js';
import { bytesOf, digestOf, type ListedMessage, viewOf } from './message-view.js';
import type { Listing, MessagePage, QueueReport, SearchPage, Views } from './protocol.js';

const PAGE = 25;
/** One request searches for about this long, so that the page can show progress and stop. */
const SEARCH_TIME = 250;
/** Only `raw` is shown, so nothing needs decoding. */
const codec = 'buffer';

const listingRule = rule.oneOf(...MESSAGE_STATES, 'history');

/** Reads the messages of one queue for the page. */
export class Listings {
  private readonly target: ReturnType<typeof targetOf>;
  private readonly cursor: string | undefined;

  constructor(
    private readonly admin: RedisMqAdmin,
    private readonly queue: QueueReport,
    private readonly query: URLSearchParams,
  ) {
    this.target = targetOf(queue);
    this.cursor = query.get('cursor') || undefined;
  }

  async page(): Promise<MessagePage> {
    const upTo = this.listing === 'dead' ? await this.upTo() : undefined;
    const { messages, next } = await this.read(PAGE, this.isNewestFirst);
    return { messages: messages.map(viewOf), next, upTo };
  }

  /** Reads backwards, so that a page that was opened by its address has one before it too. */
  async pageBefore(): Promise<Views['page-before']> {
    const isNewestFirst = !this.isNewestFirst;
    const { next: before } = await this.read(1, isNewestFirst);
    if (!before) return { cursor: undefined };
    const { messages, next } = await this.read(PAGE, isNewestFirst, before);
    const first = messages.at(-1);
    return { cursor: next && (first?.cursor ?? first?.id) };
  }

  async search(): Promise<SearchPage> {
    const { admin, target, cursor } = this;
    const deadline = monotonicTime() + SEARCH_TIME;
    const page: SearchPage = {
      messages: [],
      searched: 0,
      next: undefined,
      upTo: await this.upTo(),
    };
    for await (const step of admin.find(target, this.query.get('text') ?? '', {
      cursor,
      limit: PAGE,
      codec,
    })) {
      page.messages.push(...step.messages.map(viewOf));
      page.searched += step.searched;
      page.next = step.cursor;
      if (page.messages.length >= PAGE || monotonicTime() > deadline) break;
    }
    return page;
  }

  /** The message that a `MessageView` names by its `listing`, `cursor` and `id`, and the `digest` of its payload. */
  async message(): Promise<ListedMessage> {
    const [id, digest] = [this.query.get('id') ?? '', this.query.get('digest')];
    const isIt = (message: ListedMessage): boolean =>
      message.id === id && (!digest || digestOf(bytesOf(message)) === digest);
    const found = (await this.atCursor()).find(isIt) ?? (await this.byId(id, isIt));
    if (found) return found;
    throw new HttpError(404, 'That message is no longer there.');
  }

  /** Call this before the dead letters are read, so that the mark cannot cover a later one with a listed id. */
  async upTo(): Promise<string | undefined> {
    return isGroupless(this.queue)
      ? undefined
      : (await this.admin.countDeadLetters(this.target)).upTo;
  }

  private get listing(): Listing {
    return rule.readValue<Listing>('Dashboard', 'listing', this.query.get('listing'), listingRule);
  }

  private get isNewestFirst(): boolean {
    return this.query.get('order') === 'newest';
  }

  private async read(
    limit: number,
    newestFirst: boolean,
    cursor: string | undefined = this.cursor,
  ): Promise<{ messages: ListedMessage[]; next: string | undefined }> {
    const { admin, target, listing } = this;
    if (listing === 'history') {
      const bound = { [newestFirst ? 'end' : 'start']: cursor };
      const found = await this.history({ ...bound, limit: limit + 1, newestFirst });
      return { messages: found.slice(0, limit), next: found[limit]?.id };
    }
    const page = await admin.browse(target, { state: listing, cursor, limit, newestFirst, codec });
    return { messages: page.messages, next: page.cursor };
  }

  private async atCursor(): Promise<FoundMessage[]> {
    const { admin, target, cursor, listing } = this;
    if (listing === 'history' || !cursor) return [];
    return (await admin.browse(target, { state: listing, cursor, limit: 1, codec })).messages;
  }

  private async byId(
    id: string,
    isIt: (message: ListedMessage) => boolean,
  ): Promise<ListedMessage | undefined> {
    const { queue, listing } = this;
    if (queue.stream && /^(\d+\/)?\d+-\d+$/.test(id))
      return (await this.history({ start: id, end: id, limit: 1 })).find(isIt);
    return listing === 'history' || id === '' ? undefined : this.searchFor(id, isIt);
  }

  /** Gives up after `SEARCH_TIME`. The page can then run a full search, which shows its progress. */
  private async searchFor(
    id: string,
    isIt: (message: ListedMessage) => boolean,
  ): Promise<ListedMessage | undefined> {
    const deadline = monotonicTime() + SEARCH_TIME;
    for await (const { messages } of this.admin.find(this.target, id, { codec })) {
      const found = messages.find(isIt);
      if (found || monotonicTime() > deadline) return found;
    }
    return undefined;
  }

  private history(options: Parameters<RedisMqAdmin['range']>[1]): Promise<ListedMessage[]> {
    if (!this.queue.stream) throw new HttpError(400, 'Only a stream has a history.');
    return this.admin.range(this.queue.name, { ...options, codec });
  }
}
