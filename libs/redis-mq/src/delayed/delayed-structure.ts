import { Ledger, ledgerScript, ledgerScripts, type Structure } from '../durable/ledger.js';
import { type Store, type StoreKeys, storeScripts } from '../producer/store.js';
import { sidecarPrefix } from '../redis/keys.js';
import type { Link } from '../redis/link.js';
import { REDIS_TYPES } from '../redis/wrong-type.js';
import { deadNames } from './dead-names.js';
import * as lua from './lua.generated.js';

const cancelScript = ledgerScript(lua.index, lua.structure, lua.cancel);

/** A delayed set is its own schedule. */
function keysOf(key: string): StoreKeys {
  const prefix = sidecarPrefix(key);
  return [key, key, `${prefix}payloads`, `${prefix}bell`];
}

export const delayedStructure: Structure = {
  redisType: REDIS_TYPES.delayed,
  scripts: ledgerScripts(`${lua.index}\n${lua.structure}`, lua.inspect),
  ownKeys: (key, ledgerPrefix) => [
    ...keysOf(key).slice(2),
    `${ledgerPrefix}taken`,
    `${ledgerPrefix}buried`,
  ],
  deadNames,
  idOf: (token) => token.slice(token.indexOf(' ') + 1),
};

export const delayedStore: Store = {
  scripts: storeScripts(lua.index, lua.target),
  keys: keysOf,
  otherKeys: (key) =>
    ['taken', 'due', 'records', 'bodies'].map((part) => sidecarPrefix(key) + part),
};

/** Gives whether the message was still waiting, for its time or to run again. */
export async function cancelScheduled(link: Link, key: string, id: string): Promise<boolean> {
  return (
    (await new Ledger(link, delayedStructure, key, key).run<number>(cancelScript, '', [id])) === 1
  );
}
