import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { compileFunction } from 'node:vm';
import { jest } from '@jest/globals';
import { transformSync } from 'esbuild';

// Fastify's middleware plugin requires an ES module, which Node allows and Jest on Node 20 does
// not. So Jest is handed that same module as CommonJS.
const middie = createRequire(import.meta.url).resolve('@fastify/middie');
const path = createRequire(middie).resolve('path-to-regexp');
const { code } = transformSync(readFileSync(path, 'utf8'), { format: 'cjs' });
jest.doMock(path, () => {
  const module = { exports: {} };
  compileFunction(code, ['module'])(module);
  return module.exports;
});

export const { FastifyAdapter } = await import('@nestjs/platform-fastify');
