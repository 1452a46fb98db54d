import type { Client } from './client.js';
import type { ExitCode } from './failure.js';
import type { Options, Values } from './options.js';
import type { Terminal } from './terminal.js';

/** What a command works with. Redis has answered by the time that it runs. */
export interface Context {
  readonly client: Client;
  readonly terminal: Terminal;
  readonly isJson: boolean;
  /** Prints `json` on one line under `--json`, and otherwise the line or the lines. */
  report(this: void, json: unknown, text: string | (() => string[])): Promise<void>;
}

export interface Command<Of extends Options = Options> {
  /** Its name and operands, in commander's syntax: `name <required> [optional] [many...]`. */
  readonly usage: string;
  readonly summary: string;
  /** Follows the summary in its own help. */
  readonly description?: string;
  readonly examples: readonly string[];
  readonly options?: Of;
  run(context: Context, options: Values<Of>, ...operands: string[]): Promise<ExitCode | void>;
}

export interface CommandGroup extends Pick<Command, 'usage' | 'summary'> {
  readonly commands: readonly (Command | CommandGroup)[];
}

/** Gives `run` the types of the command's options. */
export function command<Of extends Options>(definition: Command<Of>): Command {
  return definition;
}
