import { context, propagation, SpanKind, type Tracer } from '@opentelemetry/api';
import type { QueueKind } from '../../message/contract.js';
import type { Middleware, SendCall } from '../../message/middleware.js';
import { operationAttributes, runInSpan } from './conventions.js';

/** @param mayWrap Whether a message that other programs could read as it is may carry context. */
export function traceSends(
  tracer: Tracer,
  mayWrap: (queue: { kind: QueueKind; name: string }) => boolean,
): Middleware<SendCall> {
  return ({ kind, name, codec, count, isBatch, headers }, send) => {
    // Other stream entries, and the payloads of delayed sets and jobs, are in the library's layout anyway.
    const isBare = kind === 'list' || kind === 'channel' || codec === 'fields';
    const carriesContext = !isBare || mayWrap({ kind, name });
    const options = {
      // The conventions keep PRODUCER for a span whose context travels with the message.
      kind: carriesContext ? SpanKind.PRODUCER : SpanKind.CLIENT,
      attributes: {
        ...operationAttributes('send', kind),
        'messaging.destination.name': name,
        'messaging.batch.message_count': isBatch ? count : undefined,
      },
    };
    return tracer.startActiveSpan(`send ${name}`, options, (span) =>
      runInSpan(span, async () => {
        if (carriesContext) propagation.inject(context.active(), headers);
        const result = await send();
        const hasId = kind !== 'list' && kind !== 'channel' && typeof result === 'string';
        if (hasId) span.setAttribute('messaging.message.id', result);
        return result;
      }),
    );
  };
}
