import type { MessageHeaders } from '../../message/message.js';
import type { Connections } from '../../redis/connections.js';
import { sidecarPrefix } from '../../redis/keys.js';
import type { Script } from '../../redis/script.js';
import type { Argument } from '../../redis/shared-connection.js';

// What a client and the services that answer it agree on. docs/transport.md is its specification.

/** The headers that make an entry a request. */
export const HEADERS = { client: 'mq-reply-to', request: 'mq-request' } as const;

export function isRequest(headers: Readonly<MessageHeaders>): boolean {
  return HEADERS.client in headers && HEADERS.request in headers;
}

/** The packet that marks a reply as interrupted. It cannot be mistaken for JSON, which is never empty. */
export const INTERRUPTED = '';

/** The two keys of one client. Their scripts run at `maxmemory`, so that stored requests are answered and drain. */
export class InboxKeys {
  readonly replies: string;
  readonly calls: string;

  constructor(
    private readonly connections: Connections,
    client: string,
  ) {
    this.replies = connections.key(`mq:replies:{${client}}`);
    this.calls = `${sidecarPrefix(this.replies)}calls`;
  }

  run<Reply>(script: Script, args: Argument[]): Promise<Reply> {
    const keys = [this.replies, sidecarPrefix(this.replies)];
    return this.connections.main.run(script, keys, args);
  }
}
