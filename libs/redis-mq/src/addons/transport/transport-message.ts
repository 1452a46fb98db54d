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
  readonly #signal: AbortSignal | undefined;

  /** @param signal Replaces the message's own. */
  constructor(message: MessageContext, signal?: AbortSignal) {
    super();
    this.id = `${message.source}/${message.id}`;
    this.source = message.source;
    this.attempt = message.attempt;
    this.headers = message.headers;
    this.#message = message;
    this.#signal = signal;
  }

  get idempotencyKey(): string {
    return this.#message.idempotencyKey;
  }

  get signal(): AbortSignal {
    return this.#signal ?? this.#message.signal;
  }
}
