import { createRequire } from 'node:module';
import { toError } from '../../message/errors.js';
import { Client } from './client.js';
import type { Command, Context } from './command.js';
import { deadPurge, deadRedrive } from './commands/clear-dead.js';
import { dashboard } from './commands/dashboard.js';
import { deadList, deadShow } from './commands/dead.js';
import { doctor } from './commands/doctor.js';
import { pause, resume } from './commands/pause.js';
import { peek } from './commands/peek.js';
import { rewind } from './commands/rewind.js';
import { send } from './commands/send.js';
import { stats } from './commands/stats.js';
import { tail } from './commands/tail.js';
import { connectionOptions } from './connection.js';
import { EXIT, type ExitCode, Failure, UsageError } from './failure.js';
import { generalOptions, helpOf, overview, usageOf } from './help.js';
import { readOptions, wordsOf } from './options.js';
import { Terminal } from './terminal.js';

export const COMMANDS: readonly Command[] = [
  stats,
  peek,
  tail,
  send,
  deadList,
  deadShow,
  deadRedrive,
  deadPurge,
  pause,
  resume,
  rewind,
  doctor,
  dashboard,
];

const sharedOptions = { ...generalOptions, ...connectionOptions };

/** Runs one command line, and gives its exit code once all its output is written. */
export async function main(args: string[]): Promise<ExitCode> {
  const terminal = new Terminal();
  try {
    return (await dispatch(args, terminal)) ?? EXIT.done;
  } catch (error) {
    const failure = error instanceof Failure ? error : new Failure(toError(error).message);
    terminal.note(`redis-mq: ${failure.message}`, ...failure.details.map((line) => `  ${line}`));
    return failure.exitCode;
  } finally {
    await terminal.flush();
  }
}

async function dispatch(args: string[], terminal: Terminal): Promise<ExitCode | void> {
  if (args.length === 1 && args[0] === '--version') return terminal.print([version()]);
  const everyOption = Object.assign({}, sharedOptions, ...COMMANDS.map((each) => each.options));
  const words = wordsOf(args, everyOption);
  const hasHelpWord = words[0] === 'help';
  const [first, second] = hasHelpWord ? words.slice(1) : words;
  const command = COMMANDS.find(({ name }) => name === first || name === `${first} ${second}`);
  const wantsHelp = hasHelpWord || args.length === 0 || hasHelpFlag(args);

  if (wantsHelp) return terminal.print(command ? helpOf(command) : overview(COMMANDS));
  if (command) return run(command, args, terminal);
  const family = COMMANDS.filter(({ name }) => name.startsWith(`${first} `));
  if (family.length > 0) throw new UsageError(`"${first}" is one of:`, family.map(usageOf));
  const problem = first === undefined ? 'Name a command.' : `"${first}" is not a command.`;
  throw new UsageError(`${problem} There are:`, COMMANDS.map(usageOf));
}

function version(): string {
  const manifest: unknown = createRequire(import.meta.url)('nestjs-redis-mq/package.json');
  return (manifest as { version: string }).version;
}

function hasHelpFlag(args: string[]): boolean {
  const options = args.includes('--') ? args.slice(0, args.indexOf('--')) : args;
  return options.includes('--help') || options.includes('-h');
}

async function run(command: Command, args: string[], terminal: Terminal): Promise<ExitCode | void> {
  const [options, words] = readOptions(args, { ...command.options, ...sharedOptions });
  const operands = words.slice(command.name.split(' ').length);
  checkOperands(command, operands);

  const client = new Client(options, process.env);
  const context: Context = {
    client,
    terminal,
    isJson: options.json,
    report: (json, lines) => terminal.print(options.json ? [JSON.stringify(json)] : lines()),
  };
  try {
    await client.connect();
    return await command.run(context, options, ...operands);
  } catch (error) {
    throw client.explain(toError(error));
  } finally {
    await client.runtime.close();
  }
}

function checkOperands(command: Command, given: string[]): void {
  const wanted = command.operands.split(' ').filter(Boolean);
  const usage = [`Usage: redis-mq ${usageOf(command)} [options]`];
  const missing = wanted.find((operand, at) => operand.startsWith('<') && !given[at]);
  if (missing) throw new UsageError(`${missing} is missing.`, usage);
  if (given.length > wanted.length && !command.operands.includes('...')) {
    throw new UsageError(`Unexpected "${given[wanted.length]}". Quote what has spaces.`, usage);
  }
}
