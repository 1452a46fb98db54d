/** A `.lua` file, as the build embeds it. One that starts with `#!lua` is a script; others are modules. */
export interface Lua {
  readonly name: string;
  readonly source: string;
  requires(): Record<string, Lua>;
}
