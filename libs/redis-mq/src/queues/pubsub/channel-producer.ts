import { type QueueRef, toContract } from '../../message/contract.js';
import { readOptions } from '../../support/rules.js';
import { type SendOptions, sendRules } from '../../engine/producer/send-options.js';
import type { Sender, SendPlan } from '../../engine/producer/sender.js';

/** Publishes to channels. Nothing is stored: only those subscribed at the time get the message. */
export class ChannelProducer {
  constructor(private readonly sender: Sender) {}

  /**
   * Publishes one message and gives Redis's count of the subscriptions that got it.
   * Handlers of one process share a subscription, and a Cluster counts those of one node only.
   */
  async publish<Payload>(
    channel: QueueRef<'channel', Payload>,
    payload: NoInfer<Payload>,
    options?: SendOptions,
  ): Promise<number> {
    const contract = toContract('channel', channel);
    const plan = options ? readOptions(`Publishing to "${contract.name}"`, options, sendRules) : {};
    return Number(await this.sender.send(contract, payload, plan as SendPlan));
  }
}
