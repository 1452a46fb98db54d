import 'reflect-metadata';
import { isDeepStrictEqual } from 'node:util';
import { isEnhancerKey, type Method } from './internals/enhancers.js';

// `@UseGuards` and `SetMetadata` write on the function, so whatever wraps or replaces a method hides
// what they wrote. This file keeps every function that a method has been.

const versions = new WeakMap<object, Map<string | symbol, Set<Method>>>();

export function noteVersion(
  prototype: object,
  key: string | symbol,
  descriptor: PropertyDescriptor | undefined,
): void {
  if (typeof descriptor?.value !== 'function') return;
  const methods = versions.get(prototype) ?? new Map<string | symbol, Set<Method>>();
  versions.set(prototype, methods);
  methods.set(key, (methods.get(key) ?? new Set<Method>()).add(descriptor.value as Method));
}

// A handler's decorator cannot see the function between two other wrappers. TypeScript and SWC apply
// decorators through `Reflect.decorate`, where each step can be noted. Nothing is changed.
const decorate = Reflect.decorate as (decorators: unknown[], ...rest: unknown[]) => unknown;
Reflect.decorate = ((decorators: unknown[], ...rest: unknown[]) => {
  const steps = [noteVersion, ...decorators.flatMap((each) => [each, noteVersion])];
  return decorate(rest[2] ? steps : decorators, ...rest);
}) as typeof Reflect.decorate;

/**
 * A function with the metadata of every version of a method, from the prototype that declares the
 * handler down to `holder`. Enhancers add up, each once; for other keys the outermost wins.
 */
export function withAllMetadata(holder: object, owner: object, key: string): Method {
  const all = versionsOf(holder, owner, key);
  const merged = new Map<unknown, unknown>();
  for (const version of all) {
    for (const name of Reflect.getMetadataKeys(version) as string[]) {
      const value = Reflect.getMetadata(name, version) as unknown[];
      const earlier = isEnhancerKey(name) && (merged.get(name) as unknown[] | undefined);
      merged.set(
        name,
        earlier ? [...earlier, ...value.filter((each) => !earlier.includes(each))] : value,
      );
    }
  }
  const hasAll = (version: Method): boolean =>
    [...merged].every(([name, value]) =>
      isDeepStrictEqual(Reflect.getMetadata(name, version), value),
    );
  const complete = all.findLast(hasAll);
  if (complete) return complete;

  // The metadata goes on a copy, so that other libraries which scan the method find nothing new.
  const copy = Object.defineProperty(all.at(-1)!.bind(holder), 'name', { value: all[0]!.name });
  for (const [name, value] of merged) Reflect.defineMetadata(name, value, copy);
  return copy;
}

/** Gives the versions of a method, the innermost first. */
function versionsOf(holder: object, owner: object, key: string): Method[] {
  const parent = holder === owner ? null : (Object.getPrototypeOf(holder) as object | null);
  const current: unknown = Object.hasOwn(holder, key) && Reflect.get(holder, key);
  return [
    ...(parent ? versionsOf(parent, owner, key) : []),
    ...(versions.get(holder)?.get(key) ?? []),
    ...(typeof current === 'function' ? [current as Method] : []),
  ];
}
