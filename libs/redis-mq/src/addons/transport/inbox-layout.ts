import type { MessageHeaders } from '../../message/message.js';
import type { Connections } from '../../redis/connections.js';
import { sidecarPrefix } from '../../redis/keys.js';
import type { Script } from '../../redis/script.js';
import type { Argument } from '../../redis/shared-connection.js';

// What a client and the services that answer it agree on. docs/transport.md is its specification.

/** The headers of a request. The first two make an entry one. */
export const HEADERS = {
  client: 'mq-reply-to',
  request: 'mq-request',
  registration: 'mq-registration',
} as const;

export function isRequest(headers: Readonly<MessageHeaders>): boolean {
  return HEADERS.client in headers && HEADERS.request in headers;
}

/** The packet that marks a reply as interrupted. It cannot be mistaken for JSON, which is never empty. */
export const INTERRUPTED = '';

/** The two keys of one client. Their scripts run at `maxmemory`, so that stored requests are answered and drain. */
export class InboxKeys {
  readonly replies: string;
  private readonly prefix: string;

  constructor(
    private readonly connections: Connections,
    client: string,
  ) {
    this.replies = connections.key(`mq:replies:{${client}}`);
    this.prefix = sidecarPrefix(this.replies);
  }

  run<Reply>(script: Script, args: Argument[]): Promise<Reply> {
    return this.connections.main.run(script, [this.replies, this.prefix], args);
  }

  /** Never rejects, since the keys expire anyway. */
  async delete(): Promise<void> {
    await this.connections.main.call('del', [this.replies, `${this.prefix}calls`]).catch(() => {});
  }
}
