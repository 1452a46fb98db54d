import { ConfigurationError } from '../../message/errors.js';

/** A part of Nest, by name, and those of its undocumented members that the library uses. */
export type Requirement = [name: string, part: unknown, members: string[]];

/** Fails the start on a Nest that lacks one. Some would otherwise fail silently, and skip a guard. */
export async function checkInternals(requirements: Requirement[]): Promise<void> {
  const missing = requirements.flatMap(([name, part, members]) =>
    members.filter((member) => !(member in Object(part))).map((member) => `${name}.${member}`),
  );
  if (missing.length === 0) return;
  // The first releases of Nest 12 do not export this file.
  const version = await import('@nestjs/core/package.json', { with: { type: 'json' } }).then(
    (manifest) => manifest.default.version,
    () => '(version unknown)',
  );
  throw new ConfigurationError(
    `Nest ${version} lacks ${missing.join(', ')}, which nestjs-redis-mq needs. ` +
      'Update nestjs-redis-mq, or go back to an earlier Nest.',
  );
}

type ArgsOf<Method> = Method extends (...args: infer Args) => unknown ? Args : never;
type ResultOf<Method> = Method extends (...args: never) => infer Result ? Result : never;

/** Runs `around` in place of a method of Nest's. A missing one is left for the check to report. */
export function wrap<Part extends object, Name extends keyof Part, Method = Part[Name]>(
  part: Part | undefined,
  name: Name,
  around: (proceed: () => ResultOf<Method>, args: ArgsOf<Method>, self: Part) => ResultOf<Method>,
): void {
  const original = part?.[name];
  if (typeof original !== 'function') return;
  Reflect.set(part!, name, function (this: Part, ...args: ArgsOf<Method>) {
    return around(() => Reflect.apply(original, this, args), args, this);
  });
}
