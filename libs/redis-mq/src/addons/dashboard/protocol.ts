// The API between the server and the page. Everything goes to the dashboard's one URL, with
// its arguments in the query, so that no prefix, proxy or body parser can come between them.
import type { QueueReport } from '../../admin/overview.js';
import type { DeadLetterCount } from '../../admin/redis-mq-admin.js';

export type { DeadLetterCount, QueueReport };

/** What names a queue. */
export type QueueName = Pick<QueueReport, 'kind' | 'name' | 'group'>;

/** The answer to `GET ?view=overview`. */
export interface Overview {
  /** When Redis was asked, in epoch milliseconds. */
  at: number;
  readOnly: boolean;
  queues: QueueReport[];
}

/** The lists of messages that a queue has. Only a stream has a history. */
export type Listing = 'waiting' | 'scheduled' | 'retrying' | 'dead' | 'history';

/** The answer to `GET ?view=messages`. */
export interface MessagePage {
  messages: MessageView[];
  /** The `cursor` of the following page, if there is one. */
  next: string | undefined;
  /** For dead letters: makes a redrive or purge spare those that die after this page was read. */
  upTo?: string;
}

/** A message, cut to a size that a page can show. Times are epoch milliseconds. */
export interface MessageView {
  id: string;
  payload: PayloadView;
  headers: [name: string, value: string][];
  attempts?: number;
  error?: string;
  stack?: string;
  dueAt?: number;
  failedAt?: number;
}

/** The start of a payload, as text or as hex digits. */
export interface PayloadView {
  format: 'json' | 'text' | 'binary';
  text: string;
  /** Of the whole payload, in bytes. */
  size: number;
  isCut: boolean;
  /** Names the payload in `GET ?view=payload`, since a bare list item has no id. */
  digest: string;
}

/** What `POST ?action=` does. */
export type Action = 'pause' | 'resume' | 'redrive' | 'purge';

/** The answer to an action: how many dead letters it cleared. */
export interface ActionResult {
  count: number;
}

/** The body of every answer that is not a success. */
export interface Problem {
  code: 'redis-down' | 'refused' | 'failed';
  message: string;
}
