import { RedisContext } from '@nestjs/microservices';
import type { MessageContext } from '../../message/context.js';

/** What `@Ctx()` gives: Nest's `RedisContext`, whose channel is the pattern, and the delivery. */
export class RedisStreamsContext extends RedisContext {
  readonly #message: MessageContext;

  constructor(args: ConstructorParameters<typeof RedisContext>[0], message: MessageContext) {
    super(args);
    this.#message = message;
  }

  /**
   * The `idempotencyKey`, the `attempt`, an `id` of the form `<pattern>/<entry id>`, and a `signal`
   * that also aborts when the caller gives up.
   */
  getMessage(): MessageContext {
    return this.#message;
  }
}
