import { causeOf } from './cause.js';
import { InvalidPayloadError, toError } from './errors.js';
import { causesOf, codeOf, propertyOf, reasonOf, textOf } from '../support/reason.js';

const LONGEST_STACK = 16_000;
const LONGEST_MARK = 50;
const TELLS_NOTHING = ['', 'Error', 'UnrecoverableError'];

/** What a dead letter keeps of whatever was thrown: bounded, well-formed text. Never throws. */
export function errorForStorage(thrown: unknown): {
  message: string;
  stack: string;
  cause: string;
} {
  const error = toError(thrown);
  const causes = causesOf(error).filter((cause) => textOf(cause, 'stack'));
  const stacks = [error, ...causes].map(stackOf);
  const stack = stacks.join('\nCaused by: ').slice(0, LONGEST_STACK).toWellFormed();
  const message = reasonOf(error);
  return { message, stack, cause: causeOfError(error, message) };
}

/** The cause of an error's text, after the class, code and status that tell it from others with that text. */
export function causeOfError(error: Error, message: string): string {
  const cause = causeOf(message);
  const status = propertyOf(error, 'status') ?? propertyOf(error, 'statusCode');
  const marks = [nameOf(error), codeOf(error), typeof status === 'number' ? String(status) : '']
    .map((mark) => mark.replace(/[^\w.-]/g, '').slice(0, LONGEST_MARK))
    .filter((mark) => !TELLS_NOTHING.includes(mark) && !cause.split(/[^\w.-]+/).includes(mark));
  return marks.length > 0 ? `${[...new Set(marks)].join(' ')}: ${cause}` : cause;
}

/**
 * What a log or span may say of an error from `toError`. A refusal gives only its summary: what a
 * codec or validator said may quote the payload, and the stack repeats it.
 */
export function errorForLog(error: Error): { name: string; message: string; stack?: string } {
  const name = nameOf(error);
  if (error instanceof InvalidPayloadError) return { name, message: textOf(error, 'summary') };
  return { name, message: reasonOf(error), stack: stackOf(error) };
}

/** A stack opens with the message alone, so the whole reason takes its place or goes before it. */
function stackOf(error: unknown): string {
  const stack = textOf(error, 'stack').slice(0, LONGEST_STACK).toWellFormed();
  const reason = reasonOf(error);
  if (stack.includes(reason)) return stack;
  const message = `: ${textOf(error, 'message')}\n`;
  if (stack.includes(message)) return stack.replace(message, () => `: ${reason}\n`);
  return `${nameOf(error)}: ${reason}\n${stack}`.trimEnd();
}

function nameOf(error: unknown): string {
  return reasonOf(textOf(error, 'name') || 'Error');
}
