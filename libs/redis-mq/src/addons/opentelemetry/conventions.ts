import { type Attributes, type Span, SpanStatusCode } from '@opentelemetry/api';
import type { QueueKind } from '../../message/contract.js';
import { errorForLog } from '../../message/error-text.js';
import { PostponeError, toError } from '../../message/errors.js';
import { codeOf, propertyOf, textOf } from '../../support/reason.js';

// The names are those of OpenTelemetry's messaging conventions. They are not yet stable, and for
// such names its own package advises a copy over an import.

/** What every span of the library says. */
export function operationAttributes(operation: 'send' | 'process', kind: QueueKind): Attributes {
  return {
    'messaging.system': 'redis',
    'messaging.operation.name': operation,
    'messaging.operation.type': operation,
    'messaging.redis.destination.kind': kind,
  };
}

/** Notes on a span what its operation threw. Postponing is a choice, and no failure. */
export function recordFailure(span: Span, thrown: unknown): void {
  const error = toError(thrown);
  if (error instanceof PostponeError) {
    span.setAttribute('messaging.redis.postponed', true);
    return;
  }
  const { name, message, stack } = errorForLog(error);
  span.recordException({ name, message, stack, code: codeOf(error) });
  const className = textOf(propertyOf(error, 'constructor'), 'name');
  span.setAttribute('error.type', name === 'Error' ? className || name : name);
  span.setStatus({ code: SpanStatusCode.ERROR, message });
}
