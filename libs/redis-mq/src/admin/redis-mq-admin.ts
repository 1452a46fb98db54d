import { requireRedis } from '../broker/redis-broker.js';
import type { Row } from '../engine/ledger/browse.js';
import { DEAD_STEP, chunksOf, type Queue, type QueueStats } from '../engine/ledger/queue.js';
import { type CodecOption, entryCodecRule } from '../message/codec.js';
import type { QueueRef } from '../message/contract.js';
import { ConfigurationError } from '../message/errors.js';
import { labelRule } from '../queues/job/job-format.js';
import type { AddedJob, JobId } from '../queues/job/job-producer.js';
import {
  identify,
  type ListSchedulesOptions,
  listRules,
  listSchedules,
  refuseUnknown,
} from '../queues/schedule/schedule-queries.js';
import type { SchedulePage } from '../queues/schedule/schedule.js';
import { idPrefix, splitByPartition } from '../queues/stream/partitioning.js';
import * as rule from '../support/rules.js';
import { causeOf, countCause, type DeadLetterCause } from './causes.js';
import {
  MESSAGE_STATES,
  MessageBrowser,
  type MessagePage,
  type MessageState,
  type SearchStep,
} from './message-browser.js';
import { inspect, inspectAll, type QueueReport } from './overview.js';
import { type DeadLetter, present, type QueuedMessage } from '../message/stored-message.js';
import { StreamOperations } from './stream-operations.js';
import { readTarget, type ScheduleTarget, type Target, type ViewTarget } from './target.js';

/** One page of messages. */
export interface PageOptions {
  /** Default: 0. */
  offset?: number;
  /** Default: 100. */
  limit?: number;
  codec?: CodecOption;
}

/** Which dead letters to show. */
export interface DeadLetterOptions extends PageOptions {
  /** Only those with these ids, in place of a page. */
  ids?: readonly string[];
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
  /** That of the page before, or of a message. */
  cursor?: string;
  /** Reverses the order. */
  newestFirst?: boolean;
}

/** Where `find` looks. Its `limit` is on the messages of one step. */
export interface FindOptions extends Pick<BrowseOptions, 'limit' | 'codec' | 'cursor'> {
  /** Default: all that the queue has. */
  states?: readonly MessageState[];
}

/** Options of work that can be long. */
export interface ProgressOptions {
  /** Called with the count so far. */
  onProgress?: (count: number) => void;
}

/** Options of `redrive` and `purge`. */
export interface ClearOptions extends ProgressOptions {
  /** From `countDeadLetters`: spares those that have died since. Default: the start of the call. */
  upTo?: string;
  /** From `deadLetterCauses`, in place of ids: only those of this cause. */
  cause?: string;
}

/** The dead letters of a queue at one moment. */
export interface DeadLetterCount {
  count: number;
  /** Makes `redrive` or `purge` act on these alone. */
  upTo: string;
}

/** How many jobs of one key are due and have no worker. */
export interface KeyBacklog {
  key: string;
  waiting: number;
}

type PauseTarget = Target | ScheduleTarget | { handler: string };

const pageRules: rule.Rules<PageOptions> = {
  offset: rule.integer(0),
  limit: rule.integer(1, 10_000),
  codec: entryCodecRule,
};
const peekRules: rule.Rules<PeekOptions> = {
  ...pageRules,
  // It has to walk to an offset; `browse` goes any distance.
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
const idsRule = rule.matching(
  'an array of strings',
  (ids) => Array.isArray(ids) && ids.every((id) => typeof id === 'string'),
);

/** Inspects and repairs queues. Inspecting never consumes a message. */
export class RedisMqAdmin extends StreamOperations {
  /** How many messages are in each state. */
  async stats(target: Target): Promise<QueueStats> {
    const total: QueueStats = { waiting: 0, active: 0, retrying: 0, dead: 0 };
    const queues = await this.queuesOf(target);
    for (const stats of await Promise.all(queues.map((queue) => queue.stats()))) {
      for (const state of Object.keys(total) as (keyof QueueStats)[]) total[state] += stats[state];
    }
    return total;
  }

  /** How one queue is doing: backlog and its age, workers, throughput and more. */
  async inspect(target: ViewTarget): Promise<QueueReport> {
    const redis = requireRedis(this.broker, 'RedisMqAdmin.inspect');
    return await inspect(redis, readTarget(target, { needsGroup: false }));
  }

  /**
   * `inspect` for every queue that this library has sent to or read, and every group of those
   * streams. `withHandler` leaves out those that were only sent to.
   */
  async queues({ withHandler = false }: { withHandler?: boolean } = {}): Promise<QueueReport[]> {
    return await inspectAll(
      requireRedis(this.broker, 'RedisMqAdmin.queues'),
      withHandler ? 'handled' : 'all',
    );
  }

  /** A page of the messages in one state, next to run first. Of a partitioned stream, a page of each. */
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

  /** The dead letters of a queue by cause, most first. `redrive` and `purge` take a `cause`, with this `upTo`. */
  async deadLetterCauses(
    target: Target,
    options: ProgressOptions = {},
  ): Promise<DeadLetterCount & { causes: DeadLetterCause[] }> {
    const { onProgress } = rule.readOptions<ProgressOptions>('deadLetterCauses', options, {
      onProgress: rule.callback,
    });
    const browser = await this.browser('deadLetterCauses', target);
    const { upTo } = await this.countDeadLetters(target);
    const byCause = new Map<string, DeadLetterCause>();
    let count = 0;
    for (const [partition, mark] of upTo.split(',').entries()) {
      for await (const rows of browser.deadBy(partition, Number(mark))) {
        for (const { record, time } of rows) countCause(byCause, record.error ?? '', time!);
        count += rows.length;
        onProgress?.(count);
      }
    }
    return { count, upTo, causes: [...byCause.values()].sort((a, b) => b.count - a.count) };
  }

  /** A page of dead letters, oldest first, partition by partition. */
  async deadLetters<Payload = unknown>(
    target: Target<Payload>,
    options: DeadLetterOptions = {},
  ): Promise<DeadLetter<Payload>[]> {
    const page = rule.readOptions<DeadLetterOptions>('deadLetters', options, {
      ...pageRules,
      ids: idsRule,
    });
    const { limit = 100, codec = readTarget(target).contract.codec } = page;
    const queues = await this.queuesOf(target);
    const letters: DeadLetter<Payload>[] = [];
    const ids = page.ids && splitByPartition(page.ids, queues.length);
    let offset = page.offset ?? 0;
    for (const [partition, queue] of queues.entries()) {
      const tokens = ids
        ? [...new Set((await queue.findDead(ids[partition]!)).flat())]
        : await queue.deadTokens(offset, limit - letters.length);
      for (const { id, content, ...failure } of await queue.readDead(tokens)) {
        letters.push({
          ...present(idPrefix(partition, queues.length) + id, content, codec),
          ...failure,
        });
      }
      offset = Math.max(offset - (await queue.countDead()).count, 0);
    }
    return letters;
  }

  /** Counts dead letters, for a question such as "Purge 60?" whose answer must not cover the 61st. */
  async countDeadLetters(target: Target): Promise<DeadLetterCount> {
    const parts = await Promise.all((await this.queuesOf(target)).map((each) => each.countDead()));
    return {
      count: parts.reduce((sum, { count }) => sum + count, 0),
      upTo: parts.map(({ upTo }) => upTo).join(),
    };
  }

  /** Runs dead letters again from their first attempt, for this target only. With no `ids`, all. */
  redrive(target: Target, ids?: readonly string[], options?: ClearOptions): Promise<number> {
    return this.clearDead('redrive', target, ids, options);
  }

  /** Deletes dead letters for good, and gives how many. With no `ids`, all. */
  purge(target: Target, ids?: readonly string[], options?: ClearOptions): Promise<number> {
    return this.clearDead('purge', target, ids, options);
  }

  /** Cancels a job, as `JobProducer.cancel` does. */
  async cancel(target: { job: QueueRef<'job'> }, id: JobId): Promise<boolean> {
    const { kind, name } = readTarget(target);
    if (kind !== 'job') throw new ConfigurationError('cancel takes { job }.');
    return await this.broker.jobs.cancel(name, rule.readValue('cancel', 'id', id, labelRule));
  }

  /** The keys that have the most jobs waiting, most first. Default `limit`: 10. */
  async busiestKeys(
    target: { job: QueueRef<'job'> },
    options: { limit?: number } = {},
  ): Promise<KeyBacklog[]> {
    const { kind, name } = readTarget(target);
    if (kind !== 'job') throw new ConfigurationError('busiestKeys takes { job }.');
    const { limit = 10 } = rule.readOptions<typeof options>('busiestKeys', options, {
      limit: pageRules.limit,
    });
    return [...(await this.broker.jobs.countByKey(name))]
      .sort(([, a], [, b]) => b - a)
      .slice(0, limit)
      .map(([key, waiting]) => ({ key, waiting }));
  }

  /** A page of the schedules of one `job`, or of all, with their next run and last outcome. */
  async schedules(
    options: ListSchedulesOptions & { job?: QueueRef<'job'> } = {},
  ): Promise<SchedulePage> {
    const { job, ...page } = options;
    return await listSchedules(
      this.broker.schedules,
      job,
      rule.readOptions('schedules', page, listRules),
    );
  }

  /** Runs a schedule now, as `JobScheduler.trigger` does. */
  async trigger({ schedule, job = String(schedule) }: ScheduleTarget): Promise<AddedJob> {
    const [{ name }, id] = identify(job, schedule);
    return (await this.broker.schedules.trigger(name, id)) ?? refuseUnknown(name, id);
  }

  /**
   * Deletes the messages that wait, for a worker, their time or a retry, and gives how many. Those that are
   * running or dead stay. A group skips its entries, which stay for other groups.
   */
  async clear(target: Target, options: ProgressOptions = {}): Promise<number> {
    const { onProgress } = rule.readOptions<ProgressOptions>('clear', options, {
      onProgress: rule.callback,
    });
    const queues = await this.queuesOf(target);
    await refuseMisspelt(target, queues);
    let total = 0;
    for (const queue of queues)
      await queue.clear((count) => ((total += count), onProgress?.(total)));
    return total;
  }

  /**
   * Deletes a queue with every key of the library for it, and gives whether it existed. Of a stream, it deletes
   * the group if one is named, and otherwise all. Unless forced, it refuses a queue with live workers, unfinished
   * messages, dead letters or schedules.
   */
  async remove(target: ViewTarget, options: { force?: boolean } = {}): Promise<boolean> {
    const { force = false } = rule.readOptions<typeof options>('remove', options, {
      force: rule.flag,
    });
    const address = readTarget(target, { needsGroup: false });
    const { kind, name } = address;
    if (!force && kind === 'job' && (await this.broker.schedules.list(name, '', 0)).next)
      throw new ConfigurationError(`"${name}" has schedules. To remove it all the same, force it.`);
    return await this.broker.remove(address, force);
  }

  /**
   * Stops the handlers of a queue in every process, within a second, until `resume`. Running
   * messages finish. A handler's name stands for all the queues that it reads. A schedule makes no jobs
   * while it is paused, and does not catch up on them.
   */
  pause(target: PauseTarget): Promise<void> {
    return this.setPaused(target, true);
  }

  /** Ends a pause. */
  resume(target: PauseTarget): Promise<void> {
    return this.setPaused(target, false);
  }

  private async setPaused(target: PauseTarget, paused: boolean): Promise<void> {
    if (rule.isObject(target) && 'schedule' in target) {
      const { schedule, job = String(schedule) } = target as ScheduleTarget;
      const [{ name }, id] = identify(job, schedule);
      if (await this.broker.schedules.setPaused(name, id, paused)) return;
      refuseUnknown(name, id);
    }
    const handler = rule.isObject(target) && 'handler' in target ? target.handler : undefined;
    const queues = await (handler === undefined
      ? this.queuesOf(target as Target)
      : this.broker.queuesOfHandler(handler));
    if (queues.length === 0) {
      throw new ConfigurationError(
        `No group, list, delayed set or job is read by a handler named "${handler}".`,
      );
    }
    if (handler === undefined && paused) await refuseMisspelt(target as Target, queues);
    const werePaused = await Promise.all(queues.map((queue) => queue.setPaused(paused)));
    // A pause can always be ended, whatever has become of its queue.
    if (handler === undefined && !paused && !werePaused.includes(true))
      await refuseMisspelt(target as Target, queues);
  }

  private async clearDead(
    action: 'redrive' | 'purge',
    target: Target,
    ids: readonly string[] | undefined,
    options: ClearOptions = {},
  ): Promise<number> {
    if (ids !== undefined) rule.readValue(action, 'ids', ids, idsRule);
    const queues = await this.queuesOf(target);
    const split = ids && splitByPartition(ids, queues.length);
    const { onProgress, upTo, cause } = rule.readOptions<ClearOptions>(action, options, {
      onProgress: rule.callback,
      cause: rule.text,
      upTo: rule.matching('what countDeadLetters gave for this target', (marks) =>
        new RegExp(`^(\\d+(\\.\\d+)?,){${queues.length}}$`).test(`${String(marks)},`),
      ),
    });
    if (cause !== undefined && ids)
      throw new ConfigurationError(`${action}: give ids or a "cause", not both.`);
    const browser =
      cause === undefined ? undefined : await this.browser(`${action} by cause`, target);
    // With a bound, messages that die again cannot keep this going.
    const marks = (upTo ?? (await this.countDeadLetters(target)).upTo).split(',').map(Number);
    let total = 0;
    for (const [partition, queue] of queues.entries()) {
      const mark = marks[partition]!;
      const steps = browser
        ? withCause(browser.deadBy(partition, mark), cause!)
        : split
          ? named(queue, split[partition]!)
          : deadBy(queue, mark);
      for await (const tokens of steps) {
        total += await queue.clearDead(action, tokens, mark);
        onProgress?.(total);
      }
    }
    return total;
  }

  private browser<Payload>(
    feature: string,
    target: ViewTarget<Payload>,
    codec?: CodecOption,
  ): Promise<MessageBrowser<Payload>> {
    const address = readTarget(target, { needsGroup: false });
    return MessageBrowser.of(
      requireRedis(this.broker, `RedisMqAdmin.${feature}`),
      address,
      codec ?? address.contract.codec,
    );
  }

  private queuesOf(target: Target): Promise<Queue[]> {
    return this.broker.queues(readTarget(target));
  }
}

async function* named(queue: Queue, ids: string[]): AsyncGenerator<string[]> {
  const found = await queue.findDead(ids);
  const shared = ids.find((_, index) => found[index]!.length > 1);
  if (shared === undefined) return yield* chunksOf(found.flat());
  throw new ConfigurationError(
    `Several dead letters have the id "${shared}". Name each by the id that it is listed with.`,
  );
}

async function* withCause(steps: AsyncIterable<Row[]>, cause: string): AsyncGenerator<string[]> {
  for await (const rows of steps)
    yield rows
      .filter(({ record }) => causeOf(record.error ?? '') === cause)
      .map(({ token }) => token);
}

/** The caller clears each step before it asks for the next. */
async function* deadBy(queue: Queue, upTo: number): AsyncGenerator<string[]> {
  for (let tokens; (tokens = await queue.deadTokens(0, DEAD_STEP, upTo)).length > 0;) yield tokens;
}

/** A call that reaches nothing would leave its caller thinking that it had worked. */
async function refuseMisspelt(target: Target, queues: Queue[]): Promise<void> {
  const { name, group } = readTarget(target);
  const isContract = Object.values(target).some(rule.isObject);
  const exist = await Promise.all(queues.map((queue) => queue.exists()));
  if (!isContract && !exist.includes(true)) {
    throw new ConfigurationError(`Nothing has sent to or read "${name}". Check the name.`);
  }
  const groups = new Set((await Promise.all(queues.map((queue) => queue.groups()))).flat());
  if (groups.size === 0 || groups.has(group!)) return;
  throw new ConfigurationError(
    `The stream "${name}" has no group "${group}", only: ${[...groups].join(', ')}.`,
  );
}
