#!/usr/bin/env node
import { main } from './main.js';

// A connection that is still being tried must not keep a finished command waiting.
void main(process.argv.slice(2)).then((code) => process.exit(code));
