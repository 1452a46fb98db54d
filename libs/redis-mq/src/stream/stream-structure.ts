import { ledgerScript, ledgerScripts, type Structure } from '../durable/ledger.js';
import { keysWithSchedule } from '../producer/store.js';
import { common } from '../redis/lua.generated.js';
import { unpack } from '../redis/packed-fields.js';
import { Script } from '../redis/script.js';
import { REDIS_TYPES } from '../redis/wrong-type.js';
import { countUnread } from './backlog.js';
import * as lua from './lua.generated.js';

/** An entry as Redis returns it. */
export type Entry = [id: Buffer, fields: Buffer[]];

/** The reply of XREAD or XREADGROUP on one stream. */
export type ReadReply = [[stream: Buffer, entries: Entry[]]] | null;

const group = [lua.entries, lua.structure, lua.lanes].join('\n');

/** The scripts that only streams have. */
export const streamScripts = {
  enterLanes: ledgerScript(group, lua.enterLanes),
  adoptStrays: ledgerScript(group, lua.adoptStrays),
  forgetRewound: ledgerScript(group, lua.forgetRewound),
  destroyGroup: ledgerScript(group, lua.destroyGroup),
  placeGroup: Script.draining(common, lua.entries, lua.placeGroup),
  readAfter: Script.draining(common, lua.entries, lua.readAfter),
  trim: Script.draining(common, lua.entries, lua.retention, lua.trim),
  describe: Script.draining(common, lua.entries, lua.describe),
};

export const streamStructure: Structure = {
  redisType: REDIS_TYPES.stream,
  scripts: ledgerScripts(group, lua.inspect),
  ownKeys: (key, ledgerPrefix) => [...keysWithSchedule(key).slice(1), `${ledgerPrefix}lanes`],
  contentOf: unpack,
  contentOfScheduled(packed) {
    const command = unpack(packed);
    return command.slice(command.findIndex((argument) => argument.toString() === '*') + 1);
  },
  countUnread,
};
