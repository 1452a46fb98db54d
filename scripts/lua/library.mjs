// The library's Lua files, and its scripts as they are linked.
import { readdirSync, readFileSync } from 'node:fs';
import { join, posix } from 'node:path';
import { fileURLToPath } from 'node:url';
import { link } from './link.mjs';
import { LuaFile } from './module.mjs';

export const root = fileURLToPath(new URL('../../libs/redis-mq/src', import.meta.url));

/** By a name such as `queues/job/add`, for `queues/job/lua/add.lua`. */
export const files = new Map(
  readdirSync(root, { recursive: true })
    .filter((path) => path.endsWith('.lua'))
    .sort((a, b) => a.localeCompare(b))
    .map((path) => {
      const name = path.replaceAll('\\', '/').replace(/\/lua\/(.+)\.lua$/, '/$1');
      return [name, new LuaFile(name, readFileSync(join(root, path), 'utf8'))];
    }),
);

export const scripts = [...files.values()].filter(({ shebang }) => shebang);

/** The folders of `queues/` that complete the engine's scripts. */
const kinds = [...files.keys()].flatMap((name) => /^queues\/(.+)\/target$/.exec(name)?.[1] ?? []);

class MissingPart extends Error {}

/** `require('records')` is a file of the same folder, `'redis/clock'` one elsewhere, and `'$target'` that of a kind. */
function finder(kind) {
  return (file, path) => {
    if (path.startsWith('$')) {
      const part = files.get(`queues/${kind}/${path.slice(1)}`);
      if (!part) throw new MissingPart(`${file.name} needs ${path}`);
      return part;
    }
    const found = files.get(path.includes('/') ? path : `${posix.dirname(file.name)}/${path}`);
    if (!found) throw new Error(`${file.name}.lua requires "${path}", which does not exist`);
    return found;
  };
}

/** Gives nothing if the kind lacks a part that the script needs. */
export function linkFor(script, kind, prefixes) {
  try {
    return { kind, ...link(script, finder(kind), prefixes) };
  } catch (error) {
    if (error instanceof MissingPart) return undefined;
    throw error;
  }
}

/** A script of the engine that needs parts is linked once for each kind that has them. Any other is linked once. */
export function linkAll(script) {
  const own = linkFor(script, /^queues\/([^/]+)/.exec(script.name)?.[1]);
  return own ? [{ ...own, kind: undefined }] : kinds.flatMap((kind) => linkFor(script, kind) ?? []);
}
