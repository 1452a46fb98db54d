import { MessageContext } from '../../message/context.js';
import type { MessageHeaders } from '../../message/message.js';

/** A message as a controller sees it. Entry ids repeat across patterns, so its id names the pattern. */
export class TransportMessage extends MessageContext {
  readonly id: string;
  readonly source: string;
  readonly pattern: undefined;
  readonly attempt: number;
  readonly headers: MessageHeaders;
  readonly #message: MessageContext;
  readonly #run: { readonly signal: AbortSignal };

  /** @param run Has the signal that replaces the message's own. */
  constructor(message: MessageContext, run: { readonly signal: AbortSignal } = message) {
    super();
    this.id = `${message.source}/${message.id}`;
    this.source = message.source;
    this.attempt = message.attempt;
    this.headers = message.headers;
    this.#message = message;
    this.#run = run;
  }

  get idempotencyKey(): string {
    return this.#message.idempotencyKey;
  }

  get signal(): AbortSignal {
    return this.#run.signal;
  }
}
