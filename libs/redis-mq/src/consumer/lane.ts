import { callSync } from '../message/clean-context.js';
import { decode } from '../message/codec.js';
import { type Content, sizeOf } from '../message/message.js';
import { reasonOf } from '../message/reason.js';
import { orderingKey } from '../message/stream-terms.js';
import { open } from '../message/wire.js';
import type { Subscription } from './subscription.js';

/**
 * The ordering key of a stored message: by the handler's own function, else the one it was sent
 * with, else by the contract's function. Messages with none share the lane `''`.
 */
export function laneOf(
  content: Content,
  { settings, contracts }: Subscription,
  maxMessageSize: number,
  onKeyFailure: (error: Error) => void,
): string {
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
    return orderingKey(callSync(() => key(payload as never)));
  } catch (error) {
    const others = sent === undefined ? 'those that have no key' : 'the key that it was sent with';
    onKeyFailure(
      new Error(`The key function failed, so the message runs with ${others}. ${reasonOf(error)}`),
    );
    return sent ?? '';
  }
}
