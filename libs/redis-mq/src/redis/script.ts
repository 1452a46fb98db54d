import { hash } from 'node:crypto';
import { WRITE_OUTAGE } from './errors.js';
import { liveCode } from './live-code.js';
import type { Lua } from './lua-file.js';

/** The modules that a kind of queue supplies. A script asks for one as `require('$structure')`. */
export type Parts = Readonly<Record<string, Lua>>;

const NO_PARTS: Parts = {};
const assembled = new WeakMap<Parts, Map<Lua, Script>>();

/** The state of the server that a script is assembled for. Lua reads each with `require`. */
interface Conditions {
  /** Redis has refused the script at maxmemory. One that asks runs all the same, and must hold back itself. */
  readonly oom: boolean;
  /** Redis takes no writes. Otherwise a `no-writes` script that asks has leave to write. */
  readonly 'read-only': boolean;
  /** The longest reply that Redis sends. */
  readonly 'reply-limit': number | false;
}

const USUAL: Conditions = { oom: false, 'read-only': false, 'reply-limit': false };

/**
 * A Lua file joined with the modules that it requires, since Redis has no `require`.
 * A module runs when a function that uses it is first called, so a rare path costs the usual one nothing.
 * `require('keys')` gives KEYS by name, and the script takes those that its code mentions.
 * `keys.more` is the list of any that follow them.
 */
export class Script {
  readonly source: string;
  readonly sha: string;
  readonly keyNames: readonly string[];
  /** A replica refuses such a script. */
  readonly mayWrite: boolean;
  private readonly asked = new Set<string>();
  private readonly variants = new Map<string, Script>();

  private constructor(
    private readonly main: Lua,
    private readonly parts: Parts,
    private readonly conditions: Conditions = USUAL,
  ) {
    const modules = new Map<Lua, string>();
    const resolve = (file: Lua, name: string): Lua | undefined =>
      file.requires()[name] ?? (name[0] === '$' ? parts[name.slice(1)] : undefined);
    const sources = liveCode(main, resolve);
    const link = (file: Lua): string =>
      sources.get(file)!.replace(/require\('(.+?)'\)/g, (_, name: string) => {
        if (name === 'keys') return 'named_keys';
        if (name in conditions)
          return (this.asked.add(name), String(conditions[name as keyof Conditions]));
        const module = resolve(file, name)!;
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
    const mayWrite = shebang!.includes('no-writes')
      ? this.asked.has('read-only') && !conditions['read-only']
      : conditions.oom;
    this.source = [mayWrite ? '#!lua flags=allow-oom' : shebang, ...keys, code].join('\n');
    this.mayWrite = mayWrite || !shebang!.includes('no-writes');
    this.sha = hash('sha1', this.source);
  }

  /** The variant to run after Redis has refused this one with `code`, if there is one. */
  after(code: string): Script | undefined {
    const isLook = this.main.source.startsWith('#!lua flags=no-writes');
    const takesNoWrites = code === 'READONLY' || WRITE_OUTAGE.test(code);
    const condition = code === 'OOM' ? 'oom' : isLook && takesNoWrites && 'read-only';
    if (!condition || !this.asked.has(condition) || this.conditions[condition]) return undefined;
    return this.variant(condition, () => this.main, { [condition]: true });
  }

  /** The variant whose reply passes through the module `withhold`. */
  within(limit: number, withhold: Lua): Script {
    const { name, source } = this.main;
    const wrap = (): Lua => ({
      name,
      source: `${source.replace('\n', "\nreturn require('withhold')((function()\n")}end)())`,
      requires: () => ({ ...this.main.requires(), withhold }),
    });
    return this.variant(String(limit), wrap, { 'reply-limit': limit });
  }

  private variant(name: string, main: () => Lua, changes: Partial<Conditions>): Script {
    if (!this.variants.has(name))
      this.variants.set(name, new Script(main(), this.parts, { ...this.conditions, ...changes }));
    return this.variants.get(name)!;
  }

  static of(main: Lua, parts: Parts = NO_PARTS): Script {
    if (!assembled.has(parts)) assembled.set(parts, new Map());
    const scripts = assembled.get(parts)!;
    if (!scripts.has(main)) scripts.set(main, new Script(main, parts));
    return scripts.get(main)!;
  }
}
