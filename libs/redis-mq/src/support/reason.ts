import { inspect, types } from 'node:util';

const LONGEST_REASON = 4_000;
const MOST_ITEMS = 10;
const DEEPEST = 3;
const MOST_CAUSES = 5;
const SECRET_NAME = /passw|secret|token|authorization|cookie|credential|api.?key/i;

/**
 * Why something failed, in bounded, well-formed text, whatever was thrown. Never throws.
 * The reason of an error goes on with those of its causes, since `fetch failed` alone tells nothing.
 * Of an error it reads only the properties that hold a reason, since the others may be secret.
 */
export function reasonOf(thrown: unknown): string {
  return explain(thrown, 0).toWellFormed();
}

/** Whether a value is an error, of this realm or another. Throws for a revoked Proxy. */
export function isError(value: unknown): value is Error {
  return types.isNativeError(value) || value instanceof Error;
}

/** A property of a thrown value, or `undefined` if reading it throws. */
export function propertyOf(thrown: unknown, name: string): unknown {
  try {
    return (thrown as Record<string, unknown> | undefined)?.[name];
  } catch {
    return undefined;
  }
}

/** The `cause` of an error, the cause of that, and so on, up to a few. */
export function causesOf(error: unknown): unknown[] {
  const causes: unknown[] = [];
  let cause = propertyOf(error, 'cause');
  for (; cause != null && causes.length < MOST_CAUSES; cause = propertyOf(cause, 'cause'))
    causes.push(cause);
  return causes;
}

/** A property of a thrown value if it is a string, or else `''`. */
export function textOf(thrown: unknown, name: string): string {
  const value = propertyOf(thrown, name);
  return typeof value === 'string' ? value : '';
}

/** The `code` of an error, such as `ECONNREFUSED`, or else `''`. */
export function codeOf(error: unknown): string {
  const code = propertyOf(error, 'code');
  return typeof code === 'string' || typeof code === 'number' ? String(code) : '';
}

function explain(value: unknown, depth: number): string {
  return (typeof value === 'string' && value.trim() ? value : show(value, depth)).slice(
    0,
    LONGEST_REASON,
  );
}

function explainWithCauses(error: unknown, depth: number): string {
  let reason = explainError(error, depth);
  let outer = error;
  for (const cause of causesOf(error)) {
    // A refusal has its cause in its detail, which may quote the payload.
    if (textOf(outer, 'name') === 'InvalidPayloadError') break;
    const more = explainCause(cause, depth + 1);
    // Many errors repeat the message of their cause.
    if (!reason.includes(more)) reason += `: ${more}`;
    outer = cause;
  }
  return reason;
}

/** A cause that is no error may be a whole request or response, so only its message or code is read. */
function explainCause(cause: unknown, depth: number): string {
  if (Object(cause) !== cause) return explain(cause, depth);
  try {
    if (textOf(cause, 'stack')) return explainError(cause, depth).slice(0, LONGEST_REASON);
  } catch {
    // A getter or a Proxy threw.
  }
  return (textOf(cause, 'message') || codeOf(cause)).slice(0, LONGEST_REASON);
}

function explainError(error: unknown, depth: number): string {
  const name = textOf(error, 'name') || 'Error';
  // The rest of its message may quote the payload, and the outer error's reason is logged.
  if (depth > 0 && name === 'InvalidPayloadError') return textOf(error, 'summary');
  const given = propertyOf(error, 'message') ?? '';
  const message = typeof given === 'string' && !given.trim() ? '' : explain(given, depth + 1);
  const details = detailsOf(error, message !== '')
    .slice(0, MOST_ITEMS)
    .map((detail) => explain(detail, depth + 1))
    .join('; ');
  const code = codeOf(error);
  const head = message || (details.includes(code) ? '' : code);
  return [head, details].filter(Boolean).join(': ') || name;
}

/** The values that hold an error's reason where its message does not. */
function detailsOf(error: unknown, hasMessage: boolean): unknown[] {
  const errors = propertyOf(error, 'errors');
  const isAggregate = error instanceof AggregateError || textOf(error, 'name') === 'AggregateError';
  if (Array.isArray(errors) && errors.length > 0 && (isAggregate || !hasMessage)) return errors;

  // Nest's RpcException and HttpException take their class name for a body with no message.
  if (propertyOf(error, 'initMessage')) {
    const body = propertyOf(error, propertyOf(error, 'getError') ? 'error' : 'response');
    const message = propertyOf(body, 'message');
    if (Array.isArray(message)) return message;
    // A copy, so that a body of any class shows its properties.
    if (typeof body === 'object' && !textOf(body, 'message')) return [plain(body)];
  }
  const cause = propertyOf(error, 'cause');
  return hasMessage || cause == null ? [] : [cause];
}

function plain(body: object | null): unknown {
  return isError(body) || Symbol.iterator in Object(body) ? body : { ...body };
}

/** Not `inspect` alone, which prints every property of any error or client that it comes upon. */
function show(value: unknown, depth: number): string {
  try {
    if (Object(value) !== value) return inspect(value, { maxStringLength: LONGEST_REASON });
    if (depth > DEEPEST) return textOf(value, 'message').slice(0, LONGEST_REASON) || '…';
    if (isError(value) || textOf(value, 'stack')) return explainWithCauses(value, depth);
    if (Array.isArray(value)) return `[ ${list(value, (item) => show(item, depth + 1))} ]`;
    if (!isPlain(value)) return inspect(value, { depth: depth ? -1 : 0, breakLength: Infinity });
    const property = (name: string): string =>
      `${name}: ${SECRET_NAME.test(name) ? '[hidden]' : show(propertyOf(value, name), depth + 1)}`;
    return `{ ${list(Object.keys(value), property)} }`;
  } catch {
    return '[a value that cannot be read]';
  }
}

function list<Item>(items: Item[], showItem: (item: Item) => string): string {
  const shown = items.slice(0, MOST_ITEMS).map(showItem);
  return [...shown, ...(items.length > MOST_ITEMS ? ['…'] : [])].join(', ');
}

/** In any realm, the prototype of an object literal is the last in its chain. */
function isPlain(value: unknown): value is object {
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}
