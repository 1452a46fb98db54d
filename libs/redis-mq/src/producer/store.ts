import type { Bytes } from '../message/message.js';
import { sidecarPrefix } from '../redis/keys.js';
import type { Argument } from '../redis/link.js';
import { common } from '../redis/lua.generated.js';
import { Script } from '../redis/script.js';
import { promote, write } from './lua.generated.js';
import type { Outgoing } from './writer.js';

/** The keys that writing to one queue touches. `aside` is the structure's to use. */
export type StoreKeys = [queue: string, schedule: string, payloads: string, aside: string];

/** What is particular to writing into one Redis structure. */
export interface Store {
  readonly scripts: { readonly write: Script; readonly promote: Script };
  keys(key: string): StoreKeys;
  /** More keys for a write, where no send is deduplicated. */
  otherKeys?(key: string): string[];
  /** The command that stores a message now, without its key; its last argument is a value. */
  command?(message: Outgoing): Argument[];
  /** One argument for the whole batch. */
  setting?(batch: readonly Outgoing[]): Bytes;
}

/** Completes the scripts that write with a structure's Lua, which defines `target`. */
export function storeScripts(...target: string[]): Store['scripts'] {
  return {
    write: Script.adding(common, ...target, write),
    promote: Script.draining(common, ...target, promote),
  };
}

/** The keys of a stream or list, whose delayed sends wait beside it. */
export function keysWithSchedule(key: string): StoreKeys {
  const prefix = sidecarPrefix(key);
  return [key, `${prefix}schedule`, `${prefix}payloads`, `${prefix}history`];
}
