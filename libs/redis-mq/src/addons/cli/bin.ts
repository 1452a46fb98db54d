#!/usr/bin/env node
import { createRequire } from 'node:module';
import { main } from './main.js';

const manifest = createRequire(import.meta.url)('nestjs-redis-mq/package.json');

// A connection that is still being tried must not keep a finished command waiting.
void main(process.argv.slice(2), manifest.version).then((code) => process.exit(code));
