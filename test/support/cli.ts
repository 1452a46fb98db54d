import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { afterEach, expect } from '@jest/globals';
import { OnStreamMessage, UnrecoverableError } from 'nestjs-redis-mq';
import { readConnection } from '../../libs/redis-mq/src/addons/cli/connection.js';
import { PROGRAM } from '../../libs/redis-mq/src/addons/cli/main.js';
import { type Invocation, parse } from '../../libs/redis-mq/src/addons/cli/parse.js';
import { handler, type StartApp } from './app.js';
import { until } from './until.js';

export const BIN = fileURLToPath(new URL('../../dist/esm/addons/cli/bin.js', import.meta.url));

/** Clears the screen, sets the title, and has a C1 introducer, DEL and a right-to-left override. */
export const HOSTILE = '\x1b[2J\x1b]0;title\x07\r\u009b31m\x7f\u202e';
export const RAW_CONTROL = /(?!\n)[\p{Cc}\p{Bidi_Control}]/u;

const quote = (word: string) => `'${word.replaceAll("'", `'\\''`)}'`;

/** Runs the built binary, always with `REDIS_URL` at the test's own server. */
export function useCli(redis: { url: string }) {
  const children: ChildProcess[] = [];
  afterEach(() => children.splice(0).forEach((child) => child.kill('SIGKILL')));

  function launch(program: string, args: string[], env = {}) {
    const child = spawn(program, args, {
      env: { PATH: process.env.PATH, REDIS_URL: redis.url, ...env },
    });
    children.push(child);
    const output = { out: '', err: '' };
    child.stdout.setEncoding('utf8').on('data', (text) => (output.out += text));
    child.stderr.setEncoding('utf8').on('data', (text) => (output.err += text));
    return {
      child,
      output,
      ended: once(child, 'close').then(([code, signal]) => ({ code: code ?? signal, ...output })),
      shows: (text: string) => until(() => (output.out + output.err).includes(text)),
    };
  }

  /** Standard input stays open, so a command that waited on it would never end. */
  const start = (...args: string[]) => launch(process.execPath, [BIN, ...args]);
  const run = (...args: string[]) => start(...args).ended;

  return {
    start,
    run,
    withEnv: (env: object, ...args: string[]) =>
      launch(process.execPath, [BIN, ...args], env).ended,
    withInput(input: string | Buffer, ...args: string[]) {
      const { child, ended } = start(...args);
      child.stdin.end(input);
      return ended;
    },
    async json(...args: string[]) {
      const { code, out, err } = await run(...args, '--json');
      expect({ code, err }).toEqual({ code: 0, err: code === 0 ? err : '' });
      return JSON.parse(out);
    },
    /** On a pseudo-terminal of 80 columns, from util-linux's `script`. */
    inTerminal(...args: string[]) {
      const line = `stty cols 80; exec ${[process.execPath, BIN, ...args].map(quote).join(' ')}`;
      return launch('script', ['--quiet', '--return', '--command', line, '/dev/null']);
    },
  };
}

/** Parses a command line without running it. */
export const parsed = (...args: string[]) => parse(args, PROGRAM, '') as Invocation;

/** The connection that these options describe, with nothing in the environment. */
export const connectionOf = (...args: string[]) =>
  readConnection(parsed('stats', ...args).options, {});

export const billing = { stream: 'orders', group: 'billing' };

/** Leaves one dead letter for each `{ error }` in the group `billing`, and no worker. */
export async function deadLetter(
  start: StartApp,
  payloads: { error: string }[],
  stream: any = 'orders',
) {
  const fail = ({ error }) => Promise.reject(new UnrecoverableError(error));
  const worker = await start({
    providers: [handler(OnStreamMessage(stream, { group: 'billing' }), fail)],
  });
  const ids = await worker.streams.addMany(stream, payloads);
  await until(async () => (await worker.admin.stats(billing)).dead === payloads.length);
  await worker.close();
  return ids;
}

export const jsonLines = (out: string) =>
  out
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
