import type { ExecutionContext, Type } from '@nestjs/common';
import * as metadataKeys from '@nestjs/common/constants.js';
import type { DeclaredType } from '../../message/codec.js';

/** A parameter of a handler, as `@Payload()`, `@Ctx()` or a custom decorator recorded it. */
export interface Parameter<Pipe = unknown> {
  index: number;
  role: 'payload' | 'context' | 'custom';
  metatype?: Type;
  data?: unknown;
  pipes: Pipe[];
  schema?: unknown;
  factory?: (data: unknown, context: ExecutionContext) => unknown;
}

/** The roles, by the number that `@Payload()` and `@Ctx()` put before the colon in their keys. */
const ROLES: Record<string, Parameter['role']> = { 3: 'payload', 6: 'context' };

/** Undecorated parameters are the payload and then the context, unless a decorator has claimed those. */
export function parametersOf(prototype: object, method: string): Parameter[] {
  const types = (Reflect.getMetadata('design:paramtypes', prototype, method) ?? []) as Type[];
  const recorded: Record<string, Parameter> =
    Reflect.getMetadata(metadataKeys.ROUTE_ARGS_METADATA, prototype.constructor, method) ?? {};
  const parameters = Object.entries(recorded).map(([key, parameter]) => ({
    ...parameter,
    pipes: parameter.pipes ?? [],
    role: ROLES[key.split(':')[0]!] ?? 'custom',
  }));
  let index = 0;
  for (const role of ['payload', 'context'] as const) {
    if (parameters.some((each) => each.role === role)) continue;
    while (parameters.some((each) => each.index === index)) index++;
    parameters.push({ index, role, pipes: [] });
  }
  return parameters
    .map((parameter) => ({ ...parameter, metatype: types[parameter.index] }))
    .sort((a, b) => a.index - b.index);
}

/** Whether the method simply takes `(payload, context)`. */
export function isPlain(parameters: Parameter[]): boolean {
  return parameters.every(
    ({ role, index, data, pipes }) =>
      role === ['payload', 'context'][index] && data === undefined && pipes.length === 0,
  );
}

export function declaredType(parameters: Parameter[]): DeclaredType {
  const whole = parameters.find(({ role, data }) => role === 'payload' && data === undefined);
  const metatype: unknown = whole?.metatype;
  if (metatype === String) return 'string';
  return metatype === Buffer || metatype === Uint8Array ? 'buffer' : 'other';
}
