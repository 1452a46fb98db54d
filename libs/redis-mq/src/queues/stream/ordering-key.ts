import type { Subscription } from '../../engine/consumer/subscription.js';
import { decode } from '../../message/codec.js';
import { orderingKey } from '../../message/contract.js';
import type { EventBus } from '../../message/events.js';
import { type Content, sizeOf } from '../../message/message.js';
import { open } from '../../message/wire.js';
import { slotOf } from '../../redis/slot.js';
import { callSync } from '../../support/clean-context.js';
import { reasonOf } from '../../support/reason.js';
import type { GroupHandlerOptions } from './stream-options.js';

/**
 * For an ordered handler, the function that gives a message's lane: its key by the handler's own
 * function, else the one it was sent with, else by the contract's function, else `''`.
 */
export function laneFinder(
  { identity, settings, contracts }: Subscription<GroupHandlerOptions>,
  maxMessageSize: number,
  events: EventBus,
  partition: number,
): ((content: Content) => string) | undefined {
  if (!settings.ordered) return undefined;
  const [{ partitions = 1 }] = contracts;
  const report = (cause: string): void => events.fault(identity.handler, new Error(cause));
  return (content) => {
    const { body, metadata } = open(content);
    const sent = metadata?.key;
    const key = settings.key ?? (sent === undefined ? contracts[0].key : undefined);
    if (!key || sizeOf(content) > maxMessageSize) return sent ?? '';
    let payload: unknown;
    try {
      payload = decode(body, settings.codec);
    } catch {
      // The pipeline will meet the same error, and dead-letter the message.
      return sent ?? '';
    }
    try {
      const lane = orderingKey(callSync(() => key(payload as never)));
      if (settings.key && partitions > 1 && slotOf(lane) % partitions !== partition) {
        report(
          'A message is not in the partition of its "key", so it is not ordered with the others of that key. Send by a contract that has the same key.',
        );
      }
      return lane;
    } catch (error) {
      const others =
        sent === undefined ? 'those that have no key' : 'the key that it was sent with';
      report(`The key function failed, so the message runs with ${others}. ${reasonOf(error)}`);
      return sent ?? '';
    }
  };
}
