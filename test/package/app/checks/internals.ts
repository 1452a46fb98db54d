// On a Nest that lacks a member which the library needs, the start names it and the version.
import { strict as assert } from 'node:assert';
import { readFileSync } from 'node:fs';
import { ApplicationConfig } from '@nestjs/core';
import { startApp } from '../support/app.js';

export async function check() {
  const { version } = JSON.parse(readFileSync('node_modules/@nestjs/core/package.json', 'utf8'));
  Reflect.deleteProperty(ApplicationConfig.prototype, 'getGlobalRequestGuards');
  await assert.rejects(startApp({}), ({ message }: Error) =>
    message.startsWith(`Nest ${version} lacks ApplicationConfig.getGlobalRequestGuards,`),
  );
}
