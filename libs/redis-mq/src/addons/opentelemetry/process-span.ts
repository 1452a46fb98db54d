import {
  type Attributes,
  type Context,
  type Link,
  propagation,
  ROOT_CONTEXT,
  SpanKind,
  trace,
  type Tracer,
} from '@opentelemetry/api';
import type { MessageContext } from '../../message/context.js';
import type { HandlerCall, Middleware } from '../../message/middleware.js';
import { operationAttributes, runInSpan } from './conventions.js';

/** One message continues its sender's trace. A batch starts a trace, linked to each sender. */
export function traceHandlers(tracer: Tracer): Middleware<HandlerCall> {
  return ({ handler, kind, source, group, messages, isBatch }, invoke) => {
    const first = messages[0]!;
    // From the root: whatever context is active here belongs to some earlier message or request.
    const origins = messages.map(({ headers }) => propagation.extract(ROOT_CONTEXT, headers));
    const options = {
      kind: SpanKind.CONSUMER,
      links: messages.flatMap((message, index) => linkTo(origins[index]!, message)),
      attributes: {
        ...operationAttributes('process', kind),
        'messaging.consumer.group.name': group,
        'messaging.destination.name': source,
        'messaging.redis.handler': handler,
        ...(isBatch
          ? { 'messaging.batch.message_count': messages.length }
          : { ...messageAttributes(first), ...destinationAttributes(first, kind, source) }),
      },
    };
    const parent = isBatch ? ROOT_CONTEXT : origins[0]!;
    const name = `process ${!isBatch && kind === 'list' ? first.source : source}`;
    return tracer.startActiveSpan(name, options, parent, (span) =>
      runInSpan(span, invoke, first.signal),
    );
  };
}

function linkTo(origin: Context, message: MessageContext): Link[] {
  const context = trace.getSpanContext(origin);
  return context ? [{ context, attributes: messageAttributes(message) }] : [];
}

function messageAttributes({ id, attempt }: MessageContext): Attributes {
  return { 'messaging.message.id': id, 'messaging.redis.message.attempt': attempt };
}

/** As in the sender's span, a stream's destination is its own name and not its partition's. */
function destinationAttributes(message: MessageContext, kind: string, source: string): Attributes {
  if (kind === 'stream') {
    return {
      'messaging.destination.partition.id': message.source.slice(source.length + 1) || undefined,
    };
  }
  return {
    'messaging.destination.name': message.source,
    'messaging.destination.template': message.pattern,
  };
}
