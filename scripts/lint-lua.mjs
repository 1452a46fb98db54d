// Lints each Lua file, and each script as assembled with the Lua of every kind of queue where it takes some.
import { execFileSync } from 'node:child_process';
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { Script } from '../libs/redis-mq/src/redis/script.ts';

const source = new URL('../libs/redis-mq/src/', import.meta.url);
const output = '.build/lua';

const paths = readdirSync(source, { recursive: true }).filter((path) =>
  path.endsWith('lua.generated.ts'),
);
const folders = await Promise.all(paths.map((path) => import(new URL(path, source))));
const kinds = folders.filter((folder) => folder.structure);
const problems = [];

const manual = ['format', 'transport']
  .map((page) => readFileSync(`docs/${page}.md`, 'utf8'))
  .join();

/** A misspelt name would be a new key, so each must be one that the manual describes. */
function checkKeys(file, { keyNames }) {
  for (const name of keyNames.filter((each) => !/^(queue|catalog)$/.test(each))) {
    if (!new RegExp(`[\`:]${name}[\`:]`).test(manual))
      problems.push(`${file.name} uses the key "${name}", which the manual does not describe`);
  }
}

/** luacheck does not follow `require`, so this finds a call of what a module does not give. */
function checkExports(file, parts) {
  for (const [, alias, name] of file.source.matchAll(
    /local (\w+) = require\('(?!keys'|oom'|read-only'|reply-limit')(.+?)'\)/g,
  )) {
    const module = file.requires()[name] ?? parts[name.slice(1)];
    for (const [, used] of file.source.matchAll(
      new RegExp(`(?<![\\w.])${alias}\\.(\\w+)(?=\\()`, 'g'),
    )) {
      const isOptional = new RegExp(`(if|and|=) ${alias}\\.${used} (then|and)`).test(file.source);
      const sources = [module, ...(name.startsWith('$') ? Object.values(module.requires()) : [])];
      if (
        isOptional ||
        sources.some((each) => new RegExp(`function \\w+\\.${used}\\(`).test(each.source))
      )
        continue;
      problems.push(`${file.name} calls ${used}(), which ${module.name} does not define`);
    }
    checkExports(module, parts);
  }
}

/** A function that no script has kept is either dead, or called by a name that is computed. */
function checkKept(files, assembled) {
  for (const file of files) {
    for (const [header] of file.source.matchAll(/^function \w+\.\w+\(/gm)) {
      if (!assembled.includes(header))
        problems.push(
          `No script names ${header}) of ${file.name}. If one looks it up, assign it with "="`,
        );
    }
  }
}

const sources = [];
rmSync(output, { recursive: true, force: true });
mkdirSync(output, { recursive: true });
for (const folder of folders) {
  for (const file of Object.values(folder).filter((each) => each.source?.startsWith('#!lua'))) {
    for (const parts of file.name.startsWith('engine/') ? kinds : [folder]) {
      const name = `${file.name}.${parts.structure?.name ?? ''}`.replaceAll('/', '-');
      writeFileSync(`${output}/${name}.lua`, Script.of(file, parts).source);
      sources.push(Script.of(file, parts).source);
      checkExports(file, parts);
      checkKeys(file, Script.of(file, parts));
    }
  }
}

checkKept(folders.flatMap(Object.values), sources.join());
if (problems.length > 0) throw new Error([...new Set(problems)].join('\n'));
const globals = ['redis', 'cjson', 'KEYS', 'ARGV'];
const luacheck = (folder, ...options) =>
  execFileSync(
    'luacheck',
    [folder, '--quiet', '--std', 'lua51', ...options, '--read-globals', ...globals],
    { stdio: 'inherit' },
  );
luacheck(fileURLToPath(source), '--max-line-length', '130');
// A script has only a part of each file, so some of what it has goes unused.
luacheck(output, '--no-max-line-length', '--no-unused');
