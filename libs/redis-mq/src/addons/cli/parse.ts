import { Command as Commander, CommanderError, type Option } from 'commander';
import type { Command, CommandGroup } from './command.js';
import { connectionOptions } from './connection.js';
import { UsageError } from './failure.js';
import { flag, longFlag, type Options, type Values } from './options.js';

const globalOptions = { json: flag('Print JSON, one value a line'), ...connectionOptions };

const EXIT_CODES = `
Exit codes:
  0 done   1 failed, not found or declined   2 wrong usage   3 no usable Redis
  4 doctor found a problem   130 interrupted`;

/** A command with what was given for it. */
export interface Invocation {
  command: Command;
  options: Values<typeof globalOptions>;
  operands: string[];
}

/** Gives the command to run, or the help or version to print. Throws a `UsageError`. */
export function parse(args: string[], root: CommandGroup, version: string): Invocation | string {
  let invocation: Invocation | undefined;
  // Commander's output is collected, because only the Terminal escapes and redacts what is printed.
  let output = '';
  const write = (text: string): void => void (output += text);
  const program = new Commander(root.usage)
    .version(version, '--version')
    .addHelpText('after', EXIT_CODES)
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({ writeOut: write, writeErr: write, outputError() {} })
    .showHelpAfterError()
    .exitOverride();
  addOptions(program, globalOptions);
  define(program, root, (command, parsed) => {
    requireValues(args, [...program.options, ...parsed.options]);
    // An empty name comes from a shell variable that was not set.
    const empty = parsed.registeredArguments.find((each, at) => each.required && !parsed.args[at]);
    if (empty) parsed.error(`<${empty.name()}> is empty`);
    invocation = { command, options: parsed.optsWithGlobals(), operands: parsed.args };
  });

  try {
    program.parse(args.length > 0 ? args : ['--help'], { from: 'user' });
  } catch (error) {
    if (!(error instanceof CommanderError)) throw error;
    if (error.exitCode !== 0) throw new UsageError(messageOf(error), output.trim().split(/\n+/));
  }
  return invocation ?? output.trimEnd();
}

function define(
  target: Commander,
  command: Command | CommandGroup,
  onChosen: (command: Command, parsed: Commander) => void,
): void {
  target.summary(command.summary).description(`${command.summary}.`);
  if ('commands' in command) {
    for (const each of command.commands) define(target.command(each.usage), each, onChosen);
    return;
  }
  const { description, options = {}, examples } = command;
  if (description) target.description(`${command.summary}. ${description}`);
  addOptions(target, options);
  target
    .addHelpText('after', ['\nExamples:', ...examples].join('\n  '))
    .showHelpAfterError(`It takes ${target.usage()}. Add --help for more.`)
    .action(() => onChosen(command, target));
}

function addOptions(command: Commander, options: Options): void {
  for (const [key, { help, short, placeholder, parse }] of Object.entries(options)) {
    const name = longFlag(key);
    const flags = short ? `-${short}, ${name}` : name;
    if (!parse) command.option(flags, help);
    else
      command.option(`${flags} <${placeholder}>`, help, (given, last) => parse(given, name, last));
  }
}

/** Commander takes any next word for the value, so `--key $UNSET --lines` would lose `--lines`. */
function requireValues(args: string[], options: readonly Option[]): void {
  for (const [at, arg] of args.entries()) {
    if (arg === '--') return;
    const option = options.find(({ long, short }) => arg === long || arg === short);
    if (option?.required && /^-./s.test(args[at + 1] ?? '')) {
      throw new UsageError(
        `${arg} has no value. If it starts with a dash, write ${option.long}=-x.`,
      );
    }
  }
}

function messageOf({ code, message }: CommanderError): string {
  if (code === 'commander.help') return 'Name a command.';
  const line = message.replace(/^error: /, '').replace(/\n(?=\(Did you mean .*$)/, ' ');
  if (code === 'commander.excessArguments') return `${line} Quote what has spaces.`;
  // Commander quotes an unknown option with its value, which may be a password: --pass=x, -ax.
  return code === 'commander.unknownOption' ? line.replace(/'(--[^=]*|-.).*'/s, "'$1'") : line;
}
