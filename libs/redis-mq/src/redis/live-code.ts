import type { Lua } from './lua-file.js';

// Redis builds every function and table of a script anew for each call, which would take most of the
// time of a short one. So a script gets only the functions that it can reach, and each of those
// requires the modules that it uses when it is called.

const COMMENT = /^ *--.*\n/gm;
const IMPORT = /^local (\w+) = require\('[^']+'\)\n/gm;
/** Captures the whole of a top-level function, and then its name: `.name` in a table, or `name` if local. */
const FUNCTION = /^((?:function \w+(?=\.)|local function )(\.?\w+)\((?:.* end|[^]*?^end)\n)/m;
const MENTION = /require\('(.+?)'\)|\.?\w+/g;

/** A top-level function, or with no name the code between two. */
interface Piece {
  readonly file: Lua;
  readonly name?: string;
  readonly code: string;
}

/** Gives the code of each file that `main` needs. */
export function liveCode(
  main: Lua,
  resolve: (file: Lua, name: string) => Lua | undefined,
): Map<Lua, string> {
  const files = new Map<Lua, Piece[]>([[main, piecesOf(main)]]);
  const mentioned = new Set<string>();
  const isLive = ({ file, name }: Piece): boolean => !name || mentioned.has(scoped(file, name));

  const unread = new Set(files.get(main));
  for (let live; (live = [...unread].filter(isLive)).length > 0;) {
    for (const piece of live) {
      unread.delete(piece);
      for (const [word, required] of piece.code.matchAll(MENTION)) {
        mentioned.add(scoped(piece.file, word));
        const module = required && resolve(piece.file, required);
        if (!module || files.has(module)) continue;
        files.set(module, piecesOf(module));
        for (const each of files.get(module)!) unread.add(each);
      }
    }
  }
  const codeOf = (pieces: Piece[]): string =>
    pieces.map((piece) => (isLive(piece) ? piece.code : '')).join('');
  return new Map(Array.from(files, ([file, pieces]) => [file, codeOf(pieces)]));
}

/** The functions of tables go by their names alone, since files know a structure by different names. */
function scoped(file: Lua, name: string): string {
  return name.startsWith('.') ? name : `${file.name} ${name}`;
}

/** Splits a file, and moves each import that only functions use into those functions. */
function piecesOf(file: Lua): Piece[] {
  const source = file.source.replace(COMMENT, '');
  const uses = (code: string, name: string): boolean =>
    new RegExp(`(?<![.\\w])${name}\\b`).test(code);
  const outside = source.replace(IMPORT, '').replace(new RegExp(FUNCTION, 'gm'), '');
  const moved = [...source.matchAll(IMPORT)].filter(([, name]) => !uses(outside, name!));
  const parts = moved.reduce((rest, [line]) => rest.replace(line, ''), source).split(FUNCTION);

  const pieces: Piece[] = [];
  for (let at = 0; at < parts.length; at += 3) {
    const [between, code, name] = parts.slice(at, at + 3);
    pieces.push({ file, code: between! });
    if (!code) continue;
    const imports = moved.filter(([, alias]) => uses(code, alias!)).map(([line]) => `  ${line}`);
    pieces.push({ file, name, code: code.replace('\n', `\n${imports.join('')}`) });
  }
  return pieces;
}
