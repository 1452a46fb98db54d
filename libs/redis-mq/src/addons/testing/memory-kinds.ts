import type { BrokerSettings } from '../../broker/settings.js';
import type { Source } from '../../engine/consumer/source.js';
import type { Subscription } from '../../engine/consumer/subscription.js';
import type { QueueAddress } from '../../engine/ledger/queue.js';
import { sendRules } from '../../engine/producer/send-options.js';
import type { Sender, SendPlan } from '../../engine/producer/sender.js';
import type { Destination } from '../../engine/producer/writer.js';
import { codecRule, entryCodecRule } from '../../message/codec.js';
import type { EventBus } from '../../message/events.js';
import type { QueueKind } from '../../message/kinds.js';
import { type Content, toBuffer } from '../../message/message.js';
import { JOB, labelRule, type OutgoingJob } from '../../queues/job/job-format.js';
import type { OutgoingItem } from '../../queues/list/list-producer.js';
import { ChannelSource } from '../../queues/pubsub/channel-source.js';
import { laneFinder } from '../../queues/stream/ordering-key.js';
import { partitionsOf } from '../../queues/stream/partitioning.js';
import type { GroupHandlerOptions } from '../../queues/stream/stream-options.js';
import { ENTRY, type OutgoingEntry } from '../../queues/stream/stream-producer.js';
import * as rule from '../../support/rules.js';
import type { MemoryQueue } from './memory-queue.js';
import { broadcastSource, jobSource, queueSource } from './memory-sources.js';
import type { MemoryStore } from './memory-store.js';
import type { MemorySubscriber } from './memory-subscriber.js';

type Outgoing = OutgoingEntry & OutgoingItem & OutgoingJob;
type Encoded = Outgoing & { content: Content };

/** What became of a send that was stored. */
export interface StoredSend {
  readonly destination: Destination;
  readonly content: Content;
  /** The id that its handlers see. */
  readonly id: string;
  /** What the producer is told: that id, or the count of receivers. */
  readonly reply: string;
  readonly dueAt: number | undefined;
  readonly key: string | undefined;
}

/** What the sources of one app share. */
interface App {
  readonly store: MemoryStore;
  readonly settings: BrokerSettings;
  readonly events: EventBus;
  readonly subscriber: MemorySubscriber;
}

/** One kind of queue in memory. */
interface MemoryKind {
  /** One, or one for each partition. */
  queues(store: MemoryStore, address: QueueAddress): MemoryQueue[];
  /** Runs before deduplication. Gives `false` where the message asked not to be stored. */
  accepts?(store: MemoryStore, to: Destination, message: Outgoing): boolean;
  /** Gives the id of the message, unless it was not stored. */
  add(store: MemoryStore, name: string, message: Encoded, dueAt?: number): string | undefined;
  /** Set where a message goes straight to its handlers. Gives how many received it. */
  publish?(store: MemoryStore, name: string, content: Content, id: string): number;
  /** Default: one for each queue that the handler names. */
  sources?(app: App, subscription: Subscription<GroupHandlerOptions>): Source[];
  /** Whether its sources keep to a rate limit themselves. */
  readonly limitsRate?: boolean;
  /** The options that `deliver` takes, and how it sends. */
  readonly delivery: {
    rules: Record<string, rule.Rule>;
    plan?: SendPlan;
    format?: Parameters<Sender['send']>[3];
  };
}

const valueRules = { headers: sendRules.headers, codec: codecRule };

const stream: MemoryKind = {
  queues: (store, { name, group }) => store.partitions(name).map((part) => part.group(group!)),
  accepts(store, { name, partOf }, { createStream = true, retention }) {
    const part = store.stream(name);
    store.claimPartitions(partOf?.name ?? name, partOf?.parts);
    if (!createStream && !part.exists) return false;
    part.retain(retention);
    return true;
  },
  add(store, name, { content, id, trim }, dueAt) {
    const part = store.stream(name);
    if (trim) part.checkTrim(trim);
    if (dueAt === undefined) return part.add(content, id);
    sendLater(part, dueAt, () => part.add(content));
    return id;
  },
  sources({ store, settings: { maxMessageSize, retention }, events }, subscription) {
    const { contracts, identity, settings } = subscription;
    const [{ name, partitions }] = contracts;
    const { group, from = group ? 'beginning' : 'latest' } = settings;
    store.claimPartitions(name, partitions);
    return partitionsOf(name, partitions).map(({ name, idPrefix }, at) => {
      const part = store.stream(name);
      const source = group
        ? queueSource(
            part.createGroup(group, from, retention),
            subscription,
            events,
            idPrefix,
            laneFinder(subscription, maxMessageSize, events, at),
          )
        : broadcastSource(part, part.startOf(from, retention), identity.handler, idPrefix);
      part.retain(settings.retention);
      return source;
    });
  },
  delivery: {
    rules: { ...valueRules, codec: entryCodecRule, key: rule.identifier },
    format: ENTRY,
  },
};

const list: MemoryKind = {
  queues: (store, { name }) => [store.list(name)],
  add(store, name, { content, id, pushTo }, dueAt) {
    const queue = store.list(name);
    const push = (): string =>
      queue.add(store.nextId(), content, pushTo === 'right' ? 0 : undefined).id;
    if (dueAt === undefined) return push();
    sendLater(queue, dueAt, push);
    return id;
  },
  delivery: { rules: valueRules },
};

const delayed: MemoryKind = {
  queues: (store, { name }) => [store.delayedSet(name)],
  add(store, name, { content, id }, dueAt) {
    store.delayedSet(name).schedule(id!, content, dueAt!);
    return id;
  },
  delivery: { rules: valueRules, plan: { due: { delay: 0 } } },
};

const job: MemoryKind = {
  queues: (store, { name }) => [store.jobs(name)],
  add: (store, name, message, dueAt) => store.jobs(name).addJob(message.content, message, dueAt),
  sources: ({ store, events }, subscription) => [
    jobSource(store.jobs(subscription.contracts[0].name), subscription, events),
  ],
  limitsRate: true,
  delivery: { rules: { ...valueRules, key: labelRule }, format: JOB },
};

const channel: MemoryKind = {
  queues: () => [],
  add: (store) => store.nextId(),
  publish: ({ subscribers }, name, content, id) =>
    [...subscribers].reduce((sum, each) => sum + each.receive(name, content as Buffer, id), 0),
  sources: ({ subscriber, events }, subscription) => [
    new ChannelSource(subscription as Subscription, subscriber, events),
  ],
  delivery: { rules: valueRules },
};

export const MEMORY_KINDS: Record<QueueKind, MemoryKind> = { stream, list, delayed, job, channel };

/** Gives nothing where the message was not stored. */
export function storeSend(
  store: MemoryStore,
  destination: Destination,
  message: Outgoing,
): StoredSend | undefined {
  const { name, partOf } = destination;
  const { deduplicate, due, key } = message;
  const kind = MEMORY_KINDS[destination.kind];
  if (kind.accepts) {
    if (!kind.accepts(store, destination, message)) return undefined;
  } else {
    for (const queue of kind.queues(store, destination as QueueAddress)) queue.isUsed = true;
  }
  const now = store.clock.now();
  const seenUntil = store.deduplicationOf(name);
  if (deduplicate && now < (seenUntil.get(deduplicate.id) ?? 0)) return undefined;

  const content = Array.isArray(message.content)
    ? message.content.map(toBuffer)
    : toBuffer(message.content);
  const dueAt = due && ('at' in due ? due.at : now + due.delay);
  const stored = kind.add(store, name, { ...message, content }, dueAt);
  if (stored === undefined) return undefined;
  if (deduplicate) seenUntil.set(deduplicate.id, now + deduplicate.window);
  const id = (partOf?.idPrefix ?? '') + stored;
  const reply = String(kind.publish?.(store, name, content, id) ?? id);
  return { destination, content, id, reply, dueAt, key };
}

function sendLater(
  { clock, delayedSends }: Pick<MemoryQueue, 'clock' | 'delayedSends'>,
  dueAt: number,
  send: () => unknown,
): void {
  const cancel = clock.at(dueAt, () => {
    delayedSends.delete(cancel);
    send();
  });
  delayedSends.add(cancel);
}
