// Bundles the dashboard's page into a TypeScript module, so that the package reads no file at run time.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { writeIfChanged } from './write-if-changed.mjs';

const root = fileURLToPath(new URL('..', import.meta.url));
const page = join(root, 'libs/redis-mq/dashboard-page');

async function bundle(entry) {
  const { outputFiles } = await build({
    entryPoints: [join(page, entry)],
    bundle: true,
    minify: true,
    format: 'esm',
    write: false,
  });
  return outputFiles[0].text;
}

const licence = readFileSync(join(root, 'node_modules/preact/LICENSE'), 'utf8');
const parts = {
  html: readFileSync(join(page, 'index.html'), 'utf8'),
  style: await bundle('styles/index.css'),
  // Browsers hash a script after turning CRLF into LF.
  script: `/*! Includes Preact.\n${licence.replaceAll('\r', '')}*/\n${await bundle('main.tsx')}`,
};

writeIfChanged(
  join(root, 'libs/redis-mq/src/addons/dashboard/page.generated.ts'),
  Object.entries(parts)
    .map(([name, text]) => `export const ${name}: string = ${JSON.stringify(text)};\n`)
    .join(''),
);
