import { present, type StoredMessage } from '../../message/stored-message.js';
import type { CodecOption } from '../../message/codec.js';
import {
  type Contract,
  type QueueKind,
  type QueueRef,
  toContract,
} from '../../message/contract.js';
import { ConfigurationError } from '../../message/errors.js';
import { isObject } from '../../support/rules.js';
import type { EventOf } from '../../nest/redis-mq-events.js';
import type { StoredSend } from './memory-store.js';

/** Anything that can be sent to. */
export type SendTarget<Payload = unknown> =
  | { stream: QueueRef<'stream', Payload> }
  | { list: QueueRef<'list', Payload> }
  | { delayed: QueueRef<'delayed', Payload> }
  | { job: QueueRef<'job', Payload> }
  | { channel: QueueRef<'channel', Payload> };

/** A message as an app sent it. On a channel its `id` is `''`. */
export interface SentMessage<Payload = unknown> extends StoredMessage<Payload> {
  /** The ordering key, or the key of a job. */
  key: string | undefined;
  /** For a send with `delay` or `at`. */
  dueAt: Date | undefined;
}

/** How one run of a handler on a message ended. */
export type MessageOutcome = EventOf<
  'handled' | 'retried' | 'postponed' | 'dead-lettered' | 'dropped'
>;

export function contractOf(target: unknown): Contract {
  const [[kind, queue] = ['', undefined], ...others] = Object.entries(
    isObject(target) ? target : {},
  );
  if (others.length > 0 || !/^(stream|list|delayed|job|channel)$/.test(kind)) {
    throw new ConfigurationError(
      'Name one { stream }, { list }, { delayed }, { job } or { channel }.',
    );
  }
  return toContract(kind as QueueKind, queue);
}

export function isSentTo({ destination }: StoredSend, { kind, name }: Contract): boolean {
  return destination.kind === kind && (destination.partOf?.name ?? destination.name) === name;
}

export function presentSent<Payload>(
  { destination, content, reply, dueAt, key }: StoredSend,
  codec: CodecOption | undefined,
): SentMessage<Payload> {
  return {
    ...present<Payload>(destination.kind === 'channel' ? '' : reply, content, codec),
    key,
    dueAt: dueAt === undefined ? undefined : new Date(dueAt),
  };
}
