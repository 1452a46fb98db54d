import { requireRedis } from '../broker/redis-broker.js';
import { type CodecOption, entryCodecRule } from '../message/codec.js';
import * as rule from '../support/rules.js';
import {
  MESSAGE_STATES,
  MessageBrowser,
  type MessagePage,
  type MessageState,
  type SearchStep,
} from './message-browser.js';
import type { QueuedMessage } from '../message/stored-message.js';
import { StreamOperations } from './stream-operations.js';
import { readTarget, type ViewTarget } from './target.js';

/** One page of messages. */
export interface PageOptions {
  /** Default: 0. */
  offset?: number;
  /** Default: 100. */
  limit?: number;
  codec?: CodecOption;
}

/** Which messages `peek` shows. */
export interface PeekOptions extends PageOptions {
  /** Default: `'waiting'`. */
  state?: 'waiting' | 'scheduled' | 'retrying';
  /** The end that a list's handler reads. Default: as the last handler did. */
  popFrom?: 'left' | 'right';
}

/** Which messages `browse` gives. */
export interface BrowseOptions extends Pick<PageOptions, 'limit' | 'codec'> {
  /** Default: `'waiting'`. */
  state?: MessageState;
  /**
   * That of the page before, or of a message. A list's item has no id, so its cursor looks for it among 10,000 items
   * or 4 MiB, and past that goes on from the same depth.
   */
  cursor?: string;
  /** Reverses the order. */
  newestFirst?: boolean;
}

/** Where `find` looks. Its `limit` is on the messages of one step. */
export interface FindOptions extends Pick<BrowseOptions, 'limit' | 'codec' | 'cursor'> {
  /** Default: all that the queue has. */
  states?: readonly MessageState[];
}

export const pageRules: rule.Rules<PageOptions> = {
  offset: rule.integer(0),
  limit: rule.integer(1, 10_000),
  codec: entryCodecRule,
};

const peekRules: rule.Rules<PeekOptions> = {
  ...pageRules,
  // `peek` reads every message before its offset, so the offset is bounded.
  offset: rule.integer(0, 10_000),
  limit: rule.integer(1, 1_000),
  state: rule.oneOf('waiting', 'scheduled', 'retrying'),
  popFrom: rule.oneOf('left', 'right'),
};

const stateRule = rule.oneOf(...MESSAGE_STATES);

const cursorRules = { limit: peekRules.limit, codec: entryCodecRule, cursor: rule.text };

const browseRules: rule.Rules<BrowseOptions> = {
  ...cursorRules,
  state: stateRule,
  newestFirst: rule.flag,
};

const findRules: rule.Rules<FindOptions> = {
  ...cursorRules,
  states: rule.matching(
    `an array of ${stateRule.expects}`,
    (states) => Array.isArray(states) && states.every((state) => stateRule.read(state, '')),
  ),
};

const searchRule = rule.either(
  rule.matching(
    'text of 1 to 1,000 characters',
    (text) => typeof text === 'string' && text.trim() !== '' && text.length <= 1_000,
  ),
  {
    expects: 'an integer',
    read: (id, owner) => (typeof id === 'string' ? undefined : rule.identifier.read(id, owner)),
  },
);

/** The part of the admin that reads messages. It never consumes one. */
export class MessageOperations extends StreamOperations {
  /**
   * A page of the messages in one state, next to run first. Of a partitioned stream, a page of each.
   * `limit` is at most 1,000 and `offset` at most 10,000; `browse` goes further.
   */
  async peek<Payload = unknown>(
    target: ViewTarget<Payload>,
    options: PeekOptions = {},
  ): Promise<QueuedMessage<Payload>[]> {
    const {
      state = 'waiting',
      offset = 0,
      limit = 100,
      popFrom,
      codec,
    } = rule.readOptions('peek', options, peekRules);
    return (await this.browser('peek', target, codec)).peek(state, offset, limit, popFrom);
  }

  /** A page of the messages in any state, at any depth, with partitions merged: the next to run or the oldest first. */
  async browse<Payload = unknown>(
    target: ViewTarget<Payload>,
    options: BrowseOptions = {},
  ): Promise<MessagePage<Payload>> {
    const {
      state = 'waiting',
      limit = 100,
      cursor,
      newestFirst = false,
      codec,
    } = rule.readOptions('browse', options, browseRules);
    return (await this.browser('browse', target, codec)).page(state, limit, cursor, newestFirst);
  }

  /**
   * Searches the ids, payloads and errors of a queue for literal text, in any case. Each step takes Redis a few
   * milliseconds and may find nothing. Leave the loop to stop, and give a step's `cursor` to go on.
   */
  async *find<Payload = unknown>(
    target: ViewTarget<Payload>,
    text: string,
    options: FindOptions = {},
  ): AsyncGenerator<SearchStep<Payload>> {
    const { states, cursor, limit = 100, codec } = rule.readOptions('find', options, findRules);
    const wanted = rule.readValue<string>('find', 'text', text, searchRule);
    yield* (await this.browser('find', target, codec)).search(wanted, states, cursor, limit);
  }

  protected async browser<Payload>(
    feature: string,
    target: ViewTarget<Payload>,
    codec?: CodecOption,
  ): Promise<MessageBrowser<Payload>> {
    const address = readTarget(target, { needsGroup: false });
    const queues = await requireRedis(this.broker, `RedisMqAdmin.${feature}`).queues(address);
    return new MessageBrowser(address.name, queues, codec ?? address.contract.codec);
  }
}
