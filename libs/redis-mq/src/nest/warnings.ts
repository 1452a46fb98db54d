import type { Subscription } from '../engine/consumer/subscription.js';
import { channelMode, patternMode } from '../queues/pubsub/channel-options.js';

// Warnings for set-ups that are allowed, but are usually mistakes.

const GLOB = /[*?]|\[.+\]/;

/** For each name that looks like a glob where none is understood. */
export function globWarnings({ identity, mode, contracts }: Subscription): string[] {
  if (mode === patternMode) return [];
  const advice = mode === channelMode ? 'For a glob, use @OnPattern.' : 'Name each one to read.';
  return (
    contracts
      // The transport names an object pattern by its JSON.
      .filter(({ name }) => GLOB.test(name) && !name.startsWith('{"'))
      .map(
        ({ name }) =>
          `${identity.handler}: "${name}" is a literal name, and matches no other. ${advice}`,
      )
  );
}

/** For each queue whose messages this handler would split with one of `others`. */
export function sharingWarnings(own: Subscription, others: readonly Subscription[]): string[] {
  const { identity, mode, contracts } = own;
  if (!('attempts' in mode.rules)) return [];
  const peers = others.filter(
    (other) => other.mode === mode && other.identity.group === identity.group,
  );
  return contracts.flatMap(({ name }) => {
    const peer = peers.find((other) => other.contracts.some((each) => each.name === name));
    if (!peer) return [];
    const [place, advice] =
      identity.group !== undefined
        ? [` in the group "${identity.group}"`, 'give each its own group']
        : ['', 'use a stream with a group for each'];
    return (
      `${peer.identity.handler} and ${identity.handler} both read "${name}"${place}, ` +
      `so each message goes to only one of them. For both to get it, ${advice}.`
    );
  });
}
