import { type CommonHandlerOptions, commonRules } from '../../engine/consumer/handler-options.js';
import type { ReadMode } from '../../engine/consumer/subscription.js';
import { type Contract, type ContractOptions, defineContract } from '../../message/contract.js';
import * as rule from '../../support/rules.js';

/** Declares a pub/sub channel. */
export function defineChannel<Sent = unknown, Received = Sent>(
  name: string,
  options: ContractOptions<Sent, Received> = {},
): Contract<'channel', Sent, Received> {
  return defineContract('channel', name, options);
}

/** Options of `@OnChannel` and `@OnPattern`. */
export interface ChannelHandlerOptions extends CommonHandlerOptions {
  /** What may wait for a slow handler before new messages are dropped. Default: 100 000, 64 MiB. */
  buffer?: { messages?: number; bytes?: number };
}

const rules: rule.Rules<ChannelHandlerOptions> = {
  ...commonRules,
  buffer: rule.shape({ messages: rule.integer(1), bytes: rule.integer(1) }),
};

export const channelMode: ReadMode = { kind: 'channel', name: 'channel', rules };
export const patternMode: ReadMode = { kind: 'channel', name: 'pattern', rules };
