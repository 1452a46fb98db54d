import { toError } from '../../message/errors.js';
import { Client } from './client.js';
import type { CommandGroup, Context } from './command.js';
import { find, peek } from './commands/browse.js';
import { dashboard } from './commands/dashboard.js';
import { dead } from './commands/dead.js';
import { clear, remove } from './commands/delete.js';
import { doctor } from './commands/doctor.js';
import { job } from './commands/job.js';
import { pause, resume } from './commands/pause.js';
import { rewind } from './commands/rewind.js';
import { schedules } from './commands/schedule.js';
import { send } from './commands/send.js';
import { stats } from './commands/stats.js';
import { tail } from './commands/tail.js';
import { EXIT, type ExitCode, Failure } from './failure.js';
import { type Invocation, parse } from './parse.js';
import { Terminal } from './terminal.js';

export const PROGRAM: CommandGroup = {
  usage: 'redis-mq',
  summary: 'Inspect and repair the queues of nestjs-redis-mq',
  commands: [
    stats,
    peek,
    find,
    tail,
    send,
    dead,
    job,
    schedules,
    pause,
    resume,
    rewind,
    clear,
    remove,
    doctor,
    dashboard,
  ],
};

/** Runs one command line, and gives its exit code once all its output is written. */
export async function main(args: string[], version: string): Promise<ExitCode> {
  const terminal = new Terminal();
  try {
    const parsed = parse(args, PROGRAM, version);
    if (typeof parsed !== 'string') return (await run(parsed, terminal)) ?? EXIT.done;
    await terminal.print(parsed.split('\n'));
    return EXIT.done;
  } catch (error) {
    const failure = error instanceof Failure ? error : new Failure(toError(error).message);
    terminal.note(`redis-mq: ${failure.message}`, ...failure.details.map((line) => `  ${line}`));
    return failure.exitCode;
  } finally {
    await terminal.flush();
  }
}

async function run(
  { command, options, operands }: Invocation,
  terminal: Terminal,
): Promise<ExitCode | void> {
  const client = new Client(options, process.env);
  const context: Context = {
    client,
    terminal,
    isJson: options.json ?? false,
    report(json, text) {
      if (options.json) return terminal.print([JSON.stringify(json)]);
      return terminal.print(typeof text === 'string' ? [text] : text());
    },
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
