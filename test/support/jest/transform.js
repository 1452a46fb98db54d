// Compiles TypeScript for Jest, one file at a time. It checks no types.
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';

const require = createRequire(import.meta.url);
const { compilerOptions } = require('../../../tsconfig.json');
const { version } = require('typescript/package.json');
const ownSource = readFileSync(import.meta.filename, 'utf8');
const settings = JSON.stringify([compilerOptions, version, ownSource]);

export default {
  getCacheKey: (source, path) =>
    createHash('sha1').update(settings).update(path).update(source).digest('hex'),

  process(source, fileName) {
    // The compiler is slow to load, and most workers find every file in the cache.
    const { outputText, sourceMapText } = require('typescript').transpileModule(source, {
      fileName,
      compilerOptions: {
        ...compilerOptions,
        module: 'ESNext',
        moduleResolution: 'Bundler',
        sourceMap: true,
      },
    });
    return { code: outputText, map: sourceMapText };
  },
};
