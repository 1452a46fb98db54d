import { idPrefix } from '../message/partitioned-ids.js';
import { slotOf } from '../redis/slot.js';
import type { Contract } from '../message/contract.js';
import type { Destination } from './writer.js';

/** Picks the Redis key for a message. */
export type Partitioner = (contract: Contract, key: string | undefined) => Destination;

/** Hashes as Redis Cluster does, which every language has. Messages with no key take turns. */
export function partitioner(): Partitioner {
  const turns = new WeakMap<Contract, number>();
  const nextTurn = (contract: Contract, partitions: number): number => {
    const turn = (turns.get(contract) ?? Math.floor(Math.random() * partitions)) + 1;
    turns.set(contract, turn);
    return turn;
  };
  return (contract, key) => {
    const { kind, name, partitions } = contract;
    if (partitions === undefined) return contract;
    const index = (key === undefined ? nextTurn(contract, partitions) : slotOf(key)) % partitions;
    return {
      kind,
      name: `${name}:${index}`,
      partitionOf: { stream: name, partitions },
      idPrefix: idPrefix(index, partitions),
    };
  };
}
