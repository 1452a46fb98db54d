// Writes the scripts of each `lua/` folder, linked, as a TypeScript module beside it. So the package reads no file at run
// time, and survives bundlers.
import { rmSync } from 'node:fs';
import { join, posix } from 'node:path';
import { files, linkAll, root, scripts } from './lua/library.mjs';
import { writeIfChanged } from './write-if-changed.mjs';

const camelCase = (name) => name.replace(/-(.)/g, (_, letter) => letter.toUpperCase());

function constantOf(script) {
  const name = camelCase(posix.basename(script.name));
  const linked = linkAll(script);
  const construct = ({ code, conditions }) =>
    `new Script(${JSON.stringify({ shebang: script.shebang, conditions, code })})`;
  if (linked[0].kind === undefined)
    return `export const ${name}: Script = ${construct(linked[0])};`;
  const byKind = linked.map((each) => `${each.kind}: ${construct(each)}`);
  return `export const ${name}: Readonly<Record<string, Script>> = { ${byKind.join(', ')} };`;
}

for (const folder of new Set([...files.values()].map(({ name }) => posix.dirname(name)))) {
  const own = scripts.filter(({ name }) => posix.dirname(name) === folder);
  const output = join(root, folder, 'lua.generated.ts');
  if (own.length === 0) {
    // Git ignores the file, so one from an earlier build would stay and fail the type check.
    rmSync(output, { force: true });
    continue;
  }
  const lines = [
    `import { Script } from './${posix.relative(folder, 'redis/script.js')}';`,
    ...own.map(constantOf),
  ];
  writeIfChanged(output, `${lines.join('\n')}\n`);
}
