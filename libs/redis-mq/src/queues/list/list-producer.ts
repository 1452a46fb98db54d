import type { Outgoing } from '../../engine/producer/writer.js';
import { type QueueRef, toContract } from '../../message/contract.js';
import * as rule from '../../support/rules.js';
import {
  type Deduplication,
  deduplicationRule,
  readPlan,
  type SendOptions,
  sendRules,
  type TimingOptions,
  timingRules,
} from '../../engine/producer/send-options.js';
import type { Sender, SendPlan } from '../../engine/producer/sender.js';

/** Options of `pushMany`. Each applies to every item. */
export interface PushManyOptions extends SendOptions, TimingOptions {
  /** Default: `'left'` (`LPUSH`), which pairs with a handler's default `popFrom: 'right'`. */
  pushTo?: 'left' | 'right';
}

/** Options of `push`. */
export interface PushOptions extends PushManyOptions {
  /** Stores nothing, and gives `false`, for a repeat. */
  deduplicate?: Deduplication;
}

export type OutgoingItem = Outgoing & Pick<PushOptions, 'pushTo'>;

const manyRules: rule.Rules<PushManyOptions> = {
  ...sendRules,
  ...timingRules,
  pushTo: rule.oneOf('left', 'right'),
};
const oneRules: rule.Rules<PushOptions> = { ...manyRules, deduplicate: deduplicationRule };

/** Pushes items onto lists. */
export class ListProducer {
  constructor(private readonly sender: Sender) {}

  /** Pushes one item. Gives `true` once Redis has it, or `false` if `deduplicate` kept it out. */
  async push<Payload>(
    list: QueueRef<'list', Payload>,
    payload: NoInfer<Payload>,
    options?: PushOptions,
  ): Promise<boolean> {
    const contract = toContract('list', list);
    return (
      (await this.sender.send(contract, payload, planOf(contract.name, options, oneRules))) !== null
    );
  }

  /** Pushes items in order. If one payload is refused, none is sent. */
  async pushMany<Payload>(
    list: QueueRef<'list', Payload>,
    payloads: Iterable<NoInfer<Payload>>,
    options?: PushManyOptions,
  ): Promise<void> {
    const contract = toContract('list', list);
    await this.sender.sendMany(contract, payloads, planOf(contract.name, options, manyRules));
  }
}

function planOf(list: string, given: unknown, rules: rule.Rules<PushManyOptions>): SendPlan {
  return given === undefined ? {} : readPlan(`Pushing to "${list}"`, given, rules);
}
