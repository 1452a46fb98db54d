import type { StandardSchemaV1 } from '@standard-schema/spec';
import { matching, type Rule } from '../support/rules.js';
import { InvalidPayloadError } from './errors.js';

export const schemaRule: Rule = matching(
  'a Standard Schema (Zod, Valibot, ArkType)',
  (value) => value !== null && '~standard' in Object(value),
);

/** Enough to find the fault, however much is wrong. */
const ISSUES_SHOWN = 10;

/** Gives the schema's output, or throws naming the fields at fault. Synchronous if the schema is. */
export function validate(
  schema: StandardSchemaV1,
  payload: unknown,
  refuse: (issues: string) => Error = mismatch,
): unknown {
  const outputOf = (result: StandardSchemaV1.Result<unknown>): unknown => {
    if (result.issues) throw refuse(describe(result.issues));
    return result.value;
  };
  const result = schema['~standard'].validate(payload);
  return 'then' in result ? result.then(outputOf) : outputOf(result);
}

function mismatch(issues: string): Error {
  return new InvalidPayloadError('The payload does not match its schema', issues);
}

function describe(issues: readonly StandardSchemaV1.Issue[]): string {
  const lines = issues.slice(0, ISSUES_SHOWN).map(({ path = [], message }) => {
    const field = [...path].map((step) => String(typeof step === 'object' ? step.key : step));
    return field.length > 0 ? `${field.join('.')}: ${message}` : message;
  });
  return lines.join('; ');
}

/** Whether a value is to be awaited. */
export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | undefined)?.then === 'function';
}
