import type { Command } from './command.js';
import { connectionOptions } from './connection.js';
import { flag, type Options } from './options.js';
import { pairs } from './table.js';

export const generalOptions = {
  json: flag('Print JSON, one value a line'),
  help: flag('Show help', 'h'),
};

export function usageOf({ name, operands }: Command): string {
  return `${name} ${operands}`.trim();
}

export function overview(commands: readonly Command[]): string[] {
  return [
    'See and mend the queues of nestjs-redis-mq.',
    ...section('Usage', [
      'redis-mq <command> [options]',
      'redis-mq <command> --help',
      'redis-mq --version',
    ]),
    ...section('Commands', pairs(commands.map((each) => [usageOf(each), each.summary]))),
    ...section('Options', optionLines(generalOptions)),
    ...section('Connection', optionLines(connectionOptions)),
    ...section('Exit codes', [
      '0 done   1 failed, not found or declined   2 wrong usage   3 no usable Redis',
      '4 doctor found a problem   130 interrupted',
    ]),
  ];
}

export function helpOf(command: Command): string[] {
  return [
    `${command.summary}.`,
    ...command.description,
    ...section('Usage', [`redis-mq ${usageOf(command)} [options]`]),
    ...section('Options', optionLines({ ...command.options, ...generalOptions })),
    ...section('Examples', command.examples),
    '',
    'For --url, --prefix, Cluster, Sentinel and TLS, see redis-mq --help.',
  ];
}

function section(title: string, lines: readonly string[]): string[] {
  return ['', `${title}:`, ...lines.map((line) => `  ${line}`)];
}

function optionLines(options: Options): string[] {
  return pairs(
    Object.entries(options).map(([name, { short, placeholder, help }]) => [
      `${short ? `-${short},` : '   '} --${name}${placeholder ? ` <${placeholder}>` : ''}`,
      help,
    ]),
  );
}
