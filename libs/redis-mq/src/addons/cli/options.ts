import { parseArgs } from 'node:util';
import { toError } from '../../message/errors.js';
import { UsageError } from './failure.js';

/** One option: how it is read, and how the help shows it. */
export interface Option<Value = unknown> {
  readonly help: string;
  readonly short?: string;
  /** Stands for the value in the help. A flag has none. */
  readonly placeholder?: string;
  /** Gets the text of each time that the option was given. */
  read(given: string[], name: string): Value;
}

export type Options = Record<string, Option>;
export type Values<Of extends Options> = { [Name in keyof Of]: ReturnType<Of[Name]['read']> };

/** Turns text into a value, or throws a `UsageError` that names the option. */
export type Parser<Value> = (text: string, name: string) => Value;

export function flag(help: string, short?: string): Option<boolean> {
  return { help, short, read: (given) => given.length > 0 };
}

export function value<Value>(
  placeholder: string,
  help: string,
  parse: Parser<Value>,
  short?: string,
): Option<Value | undefined> {
  const read = ([first, ...more]: string[], name: string): Value | undefined => {
    if (more.length > 0) throw new UsageError(`Give ${name} once.`);
    return first === undefined ? undefined : parse(first, name);
  };
  return { help, short, placeholder, read };
}

export function repeated<Value>(
  placeholder: string,
  help: string,
  parse: Parser<Value>,
): Option<Value[]> {
  return { help, placeholder, read: (given, name) => given.map((each) => parse(each, name)) };
}

export function choice<const Choice extends string>(
  choices: readonly Choice[],
  help: string,
): Option<Choice | undefined> {
  return value(choices.join('|'), help, (given, name) => {
    if (choices.includes(given as Choice)) return given as Choice;
    throw new UsageError(`${name} is one of ${choices.join(', ')}, not "${given}".`);
  });
}

/** An empty value is a shell variable that was not set, and must not pass for "any" or "default". */
export const text: Parser<string> = (given, name) => {
  if (given === '') throw new UsageError(`${name} is empty.`);
  return given;
};

export function integer(min: number, max: number = Number.MAX_SAFE_INTEGER): Parser<number> {
  return (given, name) => {
    if (/^\d+$/.test(given) && Number(given) >= min && Number(given) <= max) return Number(given);
    const range = max === Number.MAX_SAFE_INTEGER ? `${min} or more` : `from ${min} to ${max}`;
    throw new UsageError(`${name} is a whole number ${range}, not "${given}".`);
  };
}

/** Finds the words of a command line before it is known which command they name. */
export function wordsOf(args: string[], options: Options): string[] {
  return parseArgs({ args, options: configOf(options), strict: false }).positionals;
}

export function readOptions<Of extends Options>(
  args: string[],
  options: Of,
): [Values<Of>, string[]] {
  const { values, positionals } = split(args, options);
  const entries = Object.entries(options).map(([name, option]) => {
    const given = (values[name] ?? []) as (string | boolean)[];
    return [name, option.read(given.map(String), `--${name}`)];
  });
  return [Object.fromEntries(entries) as Values<Of>, positionals];
}

/** Refuses the options that were given although they mean nothing here. */
export function refuse(options: Record<string, unknown>, reason: string): void {
  for (const [name, given] of Object.entries(options)) {
    if (given !== undefined && given !== false) throw new UsageError(`--${name} ${reason}.`);
  }
}

function split(args: string[], options: Options) {
  try {
    return parseArgs({ args, options: configOf(options), allowPositionals: true });
  } catch (error) {
    const [message, ...details] = toError(error).message.split(/\n|(?<=\.) (?=To specify)/);
    throw new UsageError(message!, details);
  }
}

function configOf(options: Options) {
  return Object.fromEntries(
    Object.entries(options).map(([name, { placeholder, short }]) => {
      const type = placeholder ? ('string' as const) : ('boolean' as const);
      return [name, { type, multiple: true, ...(short && { short }) }];
    }),
  );
}
