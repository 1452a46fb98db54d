import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, it } from '@jest/globals';

const PEERS = [
  '@nestjs/microservices',
  '@nestjs/terminus',
  'prom-client',
  '@opentelemetry/api',
  '@nestjs/testing',
  'jest',
];

const dataUrl = (code: string) => `data:text/javascript,${encodeURIComponent(code)}`;

/** Imports an entry point of the built package in a process where these packages are missing. */
function importWithout(entry: string, missing: string[]) {
  const hook = `export function resolve(name, context, next) {
    if (${JSON.stringify(missing)}.includes(name)) throw new Error('Missing: ' + name);
    return next(name, context);
  }`;
  const script = `(await import('node:module')).register(${JSON.stringify(dataUrl(hook))});
    console.log(Object.keys(await import('nestjs-redis-mq${entry}')).length);`;
  return promisify(execFile)(process.execPath, ['--input-type=module', '--eval', script]);
}

it.each([
  ['', undefined],
  ['/testing', undefined],
  ['/transport', '@nestjs/microservices'],
  ['/health', '@nestjs/terminus'],
  ['/prometheus', 'prom-client'],
  ['/opentelemetry', '@opentelemetry/api'],
])('nestjs-redis-mq%s loads no optional peer but its own', async (entry, own) => {
  const { stdout } = await importWithout(
    entry,
    PEERS.filter((peer) => peer !== own),
  );
  expect(Number(stdout)).toBeGreaterThan(0);
});

it('would notice one', async () => {
  await expect(importWithout('/prometheus', PEERS)).rejects.toThrow('Missing: prom-client');
});
