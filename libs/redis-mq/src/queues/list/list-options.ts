import {
  batchRule,
  type BatchOptions,
  type DurableHandlerOptions,
  durableRules,
} from '../../engine/consumer/handler-options.js';
import type { ReadMode } from '../../engine/consumer/subscription.js';
import { type Contract, type ContractOptions, defineContract } from '../../message/contract.js';
import * as rule from '../../support/rules.js';

/** Declares a list. */
export function defineList<Sent = unknown, Received = Sent>(
  name: string,
  options: ContractOptions<Sent, Received> = {},
): Contract<'list', Sent, Received> {
  return defineContract('list', name, options);
}

/** Options of `@OnListItem`. */
export interface ListHandlerOptions extends DurableHandlerOptions {
  /** Default: `'right'`, which pairs with `LPUSH`. */
  popFrom?: 'left' | 'right';
  /** Polls an empty list at this interval and never blocks, for proxies that forbid blocking. */
  pollInterval?: number;
  batch?: BatchOptions;
}

export const listMode: ReadMode = {
  kind: 'list',
  name: 'list',
  hasPriorities: true,
  rules: {
    ...durableRules,
    popFrom: rule.oneOf('left', 'right'),
    pollInterval: rule.milliseconds(1, rule.MAX_TIMER),
    batch: batchRule,
  } satisfies rule.Rules<ListHandlerOptions>,
};
