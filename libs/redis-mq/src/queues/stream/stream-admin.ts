import type { Ledger } from '../../engine/ledger/ledger.js';
import { ConfigurationError } from '../../message/errors.js';
import { type QueueKey, runInSteps } from '../../redis/queue-key.js';
import { historyIsGone } from './history.js';
import * as lua from './lua.generated.js';
import { LEDGER_CONSUMER } from './pending.js';
import { idBefore, type StreamPosition } from './terms.js';

// The admin's commands on the groups of one Redis stream. A ledger stands for its group.

/** A member of a consumer group, as Redis lists it. */
export interface ConsumerInfo {
  name: string;
  /** Entries delivered to it and not acknowledged. */
  pending: number;
}

export async function groupsOf(stream: QueueKey): Promise<string[]> {
  return (await stream.run<Buffer[]>(lua.groups)).map(String);
}

/** Creates a group or moves it. Gives `false` if the group to create was there. */
export async function placeGroup(
  { queue, group }: Ledger,
  verb: 'CREATE' | 'SETID',
  at: StreamPosition,
): Promise<boolean> {
  const args = [group, verb, idBefore(at), 0];
  const [isPlaced, , isGone] = await queue.run<[number, Buffer, number?]>(lua.placeGroup, args);
  if (isGone) queue.keyspace.events.warn(historyIsGone(`The group "${group}"`, queue.name));
  return isPlaced === 1;
}

export async function rewindGroup(ledger: Ledger, to: StreamPosition): Promise<void> {
  await placeGroup(ledger, 'SETID', to);
  for (const set of ['due', 'dead', 'rewound']) await ledger.scan(lua.afterRewind, [set]);
}

export async function destroyGroup(ledger: Ledger, force: boolean): Promise<boolean> {
  const result = await runInSteps(() => ledger.run(lua.destroyGroup, [Number(force)]));
  if (result >= 0) return result === 1;
  throw new ConfigurationError(
    `The group "${ledger.group}" of "${ledger.queue.name}" has unfinished messages or dead letters. ` +
      'Finish or purge them, or pass { force: true } to discard them.',
  );
}

export async function consumersOf({ queue, group }: Ledger): Promise<ConsumerInfo[]> {
  const rows = await queue.connection.call<unknown[][]>('xinfo', ['CONSUMERS', queue.key, group]);
  return rows.map(([, name, , pending]) => ({ name: String(name), pending: Number(pending) }));
}

export async function createConsumer({ queue, group }: Ledger, name: string): Promise<boolean> {
  return (await queue.connection.call('xgroup', ['CREATECONSUMER', queue.key, group, name])) === 1;
}

/** Gives how many messages it released to the group. */
export async function deleteConsumer(ledger: Ledger, name: string): Promise<number> {
  if (name !== LEDGER_CONSUMER) return ledger.dismiss(name);
  throw new ConfigurationError(
    '"mq:ledger" holds the retries of the group, and goes when they do.',
  );
}
