import type { Client } from './client.js';
import type { ExitCode } from './failure.js';
import type { Options, Values } from './options.js';
import type { Terminal } from './terminal.js';

/** What a command works with. Redis has answered by the time that it runs. */
export interface Context {
  readonly client: Client;
  readonly terminal: Terminal;
  readonly isJson: boolean;
  /** Prints `json` on one line under `--json`, and otherwise the lines. */
  report(this: void, json: unknown, lines: () => string[]): Promise<void>;
}

export interface Command<Of extends Options = Options> {
  /** One word, or two. */
  readonly name: string;
  /** As the help shows them: `<required>`, `[optional]` and `[many...]`. They are counted by it. */
  readonly operands: string;
  readonly summary: string;
  /** Lines for its own help. */
  readonly description: readonly string[];
  readonly examples: readonly string[];
  readonly options: Of;
  run(context: Context, options: Values<Of>, ...operands: string[]): Promise<ExitCode | void>;
}

/** Gives `run` the types of the command's options. */
export function command<Of extends Options>(definition: Command<Of>): Command {
  return definition;
}
