import { durableRules } from '../../engine/consumer/handler-options.js';
import type { ReadMode } from '../../engine/consumer/subscription.js';
import { type Contract, type ContractOptions, defineContract } from '../../message/contract.js';

/** Declares a sorted set of delayed messages. */
export function defineDelayedSet<Sent = unknown, Received = Sent>(
  name: string,
  options: ContractOptions<Sent, Received> = {},
): Contract<'delayed', Sent, Received> {
  return defineContract('delayed', name, options);
}

export const delayedMode: ReadMode = { kind: 'delayed', name: 'delayed', rules: durableRules };
