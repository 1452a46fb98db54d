import { hash } from 'node:crypto';

/** A `.lua` file, as the build embeds it. One that starts with `#!lua` is a script; others are modules. */
export interface Lua {
  readonly name: string;
  readonly source: string;
  requires(): Record<string, Lua>;
}

/** The modules that a kind of queue supplies. A script asks for one as `require('$structure')`. */
export type Parts = Readonly<Record<string, Lua>>;

const NO_PARTS: Parts = {};
const assembled = new WeakMap<Parts, Map<Lua, Script>>();

/**
 * A Lua file joined with the modules that it requires, since Redis has no `require`.
 * A module runs when it is first required, so a rare path can require its own and spare the usual one.
 * `require('keys')` gives KEYS by name, and the script takes those that its files mention.
 * `keys.more` is the list of any that follow them.
 * A script that Redis refuses at maxmemory runs all the same if it reads `require('oom')`, which is then true.
 */
export class Script {
  readonly source: string;
  readonly sha: string;
  readonly keyNames: readonly string[];
  /** The variant to run when Redis refuses this one at maxmemory. */
  readonly whenFull: Script | undefined;

  private constructor(main: Lua, parts: Parts, isFull: boolean = false) {
    let asksIfFull = false;
    const modules = new Map<Lua, string>();
    const link = (file: Lua): string =>
      file.source.replace(/require\('(.+?)'\)/g, (_, name: string) => {
        if (name === 'keys') return 'named_keys';
        if (name === 'oom') return ((asksIfFull = true), String(isFull));
        const module = file.requires()[name] ?? parts[name.slice(1)]!;
        const variable = module.name.replace(/\W/g, '_');
        if (!modules.has(module)) {
          const cache = `loaded.${variable}`;
          modules.set(
            module,
            `local function ${variable}()\n${cache} = ${cache} or (function()\n${link(module)}end)() return ${cache} end`,
          );
        }
        return `${variable}()`;
      });
    const [shebang, ...body] = link(main).split('\n');
    const code = [
      ...(modules.size > 0 ? ['local loaded = {}'] : []),
      ...modules.values(),
      ...body,
    ].join('\n');

    const names = new Set(Array.from(code.matchAll(/\bkeys\.(\w+)/g), ([, name]) => name!));
    const more = names.delete('more') ? [`more = { unpack(KEYS, ${names.size + 1}) },`] : [];
    this.keyNames = [...names];
    const fields = [...this.keyNames.map((name, at) => `${name} = KEYS[${at + 1}],`), ...more];
    const keys = fields.length > 0 ? ['local named_keys = {', ...fields, '}'] : [];
    this.source = [isFull ? '#!lua flags=allow-oom' : shebang, ...keys, code].join('\n');
    this.whenFull = asksIfFull && !isFull ? new Script(main, parts, true) : undefined;
    this.sha = hash('sha1', this.source);
  }

  static of(main: Lua, parts: Parts = NO_PARTS): Script {
    if (!assembled.has(parts)) assembled.set(parts, new Map());
    const scripts = assembled.get(parts)!;
    if (!scripts.has(main)) scripts.set(main, new Script(main, parts));
    return scripts.get(main)!;
  }
}
