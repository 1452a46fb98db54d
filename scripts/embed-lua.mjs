// Writes each `lua/` folder of the library as a TypeScript module beside it, so that the package
// reads no file at run time and survives bundlers. redis/script.ts joins the files into scripts.
import { readdirSync, readFileSync } from 'node:fs';
import { basename, dirname, join, posix } from 'node:path';
import { fileURLToPath } from 'node:url';
import { writeIfChanged } from './write-if-changed.mjs';

const root = fileURLToPath(new URL('../libs/redis-mq/src', import.meta.url));
const camelCase = (name) => name.replace(/[-/](.)/g, (_, letter) => letter.toUpperCase());

for (const path of readdirSync(root, { recursive: true })) {
  if (basename(path) !== 'lua') continue;
  const home = dirname(path).replaceAll('\\', '/');
  const from = (target) => JSON.stringify(`./${posix.relative(home, target)}`);
  const imports = new Set([`import type { Lua } from ${from('redis/lua-file.js')};\n`]);

  /** `require('records')` is a file beside this one, and `require('redis/clock')` one elsewhere. */
  function constantOf(name) {
    const folder = posix.dirname(name);
    if (folder === '.') return camelCase(name);
    imports.add(`import * as ${camelCase(folder)} from ${from(`${folder}/lua.generated.js`)};\n`);
    return `${camelCase(folder)}.${camelCase(posix.basename(name))}`;
  }

  const constants = readdirSync(join(root, path)).map((file) => {
    const name = basename(file, '.lua');
    const source = readFileSync(join(root, path, file), 'utf8');
    const required = [
      ...source.matchAll(/require\('(?!keys'|oom'|read-only'|reply-limit')([\w/-]+)'\)/g),
    ].map(([, each]) => `'${each}': ${constantOf(each)}`);
    const facts = `name: '${home}/${name}', source: ${JSON.stringify(source)}`;
    return `export const ${camelCase(name)}: Lua = { ${facts}, requires: () => ({ ${required.join(', ')} }) };\n`;
  });
  writeIfChanged(join(root, home, 'lua.generated.ts'), [...imports, ...constants].join(''));
}
