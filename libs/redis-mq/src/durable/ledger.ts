import type { Content } from '../message/message.js';
import { sidecarPrefix } from '../redis/keys.js';
import type { Argument, Link } from '../redis/link.js';
import { common } from '../redis/lua.generated.js';
import { Script } from '../redis/script.js';
import * as lua from './lua.generated.js';

/** Builds a script that sees the ledger's keys and functions. */
export function ledgerScript(...parts: string[]): Script {
  return Script.draining(common, lua.ledger, ...parts);
}

/** The scripts that every durable queue has. */
export type LedgerScripts = Record<
  | 'take'
  | 'settle'
  | 'reconcile'
  | 'beat'
  | 'rescue'
  | 'leave'
  | 'count'
  | 'report'
  | 'peek'
  | 'listDead'
  | 'clearDead',
  Script
>;

/** Completes the ledger's scripts with a structure's Lua: what workers need, and what the admin does. */
export function ledgerScripts(structure: string, inspect: string): LedgerScripts {
  const script = (...parts: string[]): Script => ledgerScript(structure, ...parts);
  return {
    take: script(lua.take),
    settle: script(lua.settle),
    reconcile: script(lua.liveness, lua.reconcile),
    beat: script(lua.liveness, lua.beat),
    rescue: script(lua.liveness, lua.rescue),
    leave: script(lua.leave),
    count: script(inspect, lua.count),
    report: script(inspect, lua.report),
    peek: script(inspect, lua.peek),
    listDead: script(lua.listDead),
    clearDead: script(lua.clearDead),
  };
}

/** What is particular to keeping the books of one Redis structure. */
export interface Structure {
  readonly redisType: string;
  readonly scripts: LedgerScripts;
  /** KEYS 9 and up. `ledgerPrefix` starts the names of the queue's other keys. */
  ownKeys(key: string, ledgerPrefix: string): string[];
  /** The id that users see for a token. Default: the token. */
  idOf?(token: string): string;
  /** Where ids repeat: how dead letters are named and found. Default: by their tokens. */
  readonly deadNames?: DeadNames;
  /** Reads a body that the ledger keeps. Default: as it is. */
  contentOf?(body: Buffer): Content;
  /** Finds the message in the packed command of a delayed send. */
  readonly contentOfScheduled?: (command: Buffer) => Content;
  /** Counts the waiting messages that lua/count.lua could not, from the facts that it gave. */
  countUnread?(ledger: Ledger, facts: string): Promise<number>;
}

/** Gives each dead letter an id that no other has. */
export interface DeadNames {
  idsOf(ledger: Ledger, tokens: string[]): Promise<string[]>;
  /** For each id, the dead letters that it can mean. */
  tokensOf(ledger: Ledger, ids: readonly string[]): Promise<string[][]>;
}

const PARTS = ['state', 'workers', 'held', 'due', 'records', 'bodies', 'dead'] as const;

/** The keys that track one queue's messages after they are taken. lua/ledger.lua describes them. */
export class Ledger {
  /** Starts the names of the ledger's keys. */
  readonly prefix: string;
  readonly keys: readonly string[];

  /** @param name The queue's name as the user wrote it; `key` has the prefix too. */
  constructor(
    readonly link: Link,
    readonly structure: Structure,
    readonly name: string,
    readonly key: string,
    readonly group: string = '',
    private readonly idPrefix: string = '',
  ) {
    this.prefix = sidecarPrefix(key) + (group && `group:${group}:`);
    const parts = PARTS.map((part) => this.keyOf(part));
    this.keys = [key, ...parts, ...structure.ownKeys(key, this.prefix)];
  }

  keyOf(part: (typeof PARTS)[number]): string {
    return this.prefix + part;
  }

  run<Reply>(
    script: keyof LedgerScripts | Script,
    worker: string,
    args: Argument[] = [],
  ): Promise<Reply> {
    const chosen = typeof script === 'string' ? this.structure.scripts[script] : script;
    return this.link.run(chosen, this.keys, ([this.group, worker] as Argument[]).concat(args));
  }

  /** Runs a script that takes a scan cursor last and gives the next, until the scan is done. */
  async scan(script: Script, args: Argument[]): Promise<void> {
    let cursor = '0';
    do cursor = String(await this.run<Buffer>(script, '', [...args, cursor]));
    while (cursor !== '0');
  }

  idOf(token: string): string {
    return this.idPrefix + (this.structure.idOf?.(token) ?? token);
  }

  contentOf(stored: Content): Content {
    return Array.isArray(stored) ? stored : (this.structure.contentOf?.(stored) ?? stored);
  }
}
