import { toError } from '../../message/errors.js';
import { Client } from './client.js';
import type { CommandGroup, Context } from './command.js';
import { deadPurge, deadRedrive } from './commands/clear-dead.js';
import { clear } from './commands/clear.js';
import { dashboard } from './commands/dashboard.js';
import { deadCauses, deadList, deadShow } from './commands/dead.js';
import { doctor } from './commands/doctor.js';
import { find } from './commands/find.js';
import { job } from './commands/job.js';
import { pause, resume } from './commands/pause.js';
import { peek } from './commands/peek.js';
import { remove } from './commands/remove.js';
import { rewind } from './commands/rewind.js';
import { schedule } from './commands/schedule.js';
import { send } from './commands/send.js';
import { stats } from './commands/stats.js';
import { tail } from './commands/tail.js';
import { EXIT, type ExitCode, Failure } from './failure.js';
import { type Invocation, parse } from './parse.js';
import { Terminal } from './terminal.js';

const dead: CommandGroup = {
  name: 'dead',
  summary: 'List, show, redrive or purge dead letters',
  commands: [deadList, deadCauses, deadShow, deadRedrive, deadPurge],
};

export const PROGRAM: CommandGroup = {
  name: 'redis-mq',
  summary: 'Inspect and repair the queues of nestjs-redis-mq',
  commands: [
    stats,
    peek,
    find,
    tail,
    send,
    dead,
    job,
    schedule,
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
