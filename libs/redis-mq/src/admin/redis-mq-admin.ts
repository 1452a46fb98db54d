import { requireRedis } from '../broker/redis-broker.js';
import { peek, type PeekState } from '../engine/ledger/inspector.js';
import { DEAD_STEP, chunksOf, type Queue, type QueueStats } from '../engine/ledger/queue.js';
import { type CodecOption, entryCodecRule } from '../message/codec.js';
import type { QueueRef } from '../message/contract.js';
import { ConfigurationError } from '../message/errors.js';
import type { AddedJob } from '../queues/job/job-producer.js';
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
  state?: PeekState;
  /** The end that a list's handler reads. Default: `'right'`. */
  popFrom?: 'left' | 'right';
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
  // Redis has to walk a stream to an offset; `range` goes any distance by id.
  offset: rule.integer(0, 10_000),
  limit: rule.integer(1, 1_000),
  state: rule.oneOf('waiting', 'scheduled', 'retrying'),
  popFrom: rule.oneOf('left', 'right'),
};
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
    const address = readTarget(target, { needsGroup: false });
    const checked = rule.readOptions('peek', options, peekRules);
    const {
      state = 'waiting',
      offset = 0,
      limit = 100,
      popFrom = 'right',
      codec = address.contract.codec,
    } = checked;
    const queues = await requireRedis(this.broker, 'RedisMqAdmin.peek').queues(address);
    const pages = await Promise.all(
      queues.map(({ ledger }) => peek(ledger, state, offset, limit, popFrom)),
    );
    return pages.flatMap((page, partition) =>
      page.map(({ id, content, ...rest }) => ({
        ...present<Payload>(idPrefix(partition, pages.length) + id, content, codec),
        ...rest,
      })),
    );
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
    const { onProgress, upTo } = rule.readOptions<ClearOptions>(action, options, {
      onProgress: rule.callback,
      upTo: rule.matching('what countDeadLetters gave for this target', (marks) =>
        new RegExp(`^(\\d+(\\.\\d+)?,){${queues.length}}$`).test(`${String(marks)},`),
      ),
    });
    // With a bound, messages that die again cannot keep this going.
    const marks = (upTo ?? (await this.countDeadLetters(target)).upTo).split(',').map(Number);
    let total = 0;
    for (const [partition, queue] of queues.entries()) {
      const mark = marks[partition]!;
      for await (const tokens of split ? named(queue, split[partition]!) : deadBy(queue, mark)) {
        total += await queue.clearDead(action, tokens, mark);
        onProgress?.(total);
      }
    }
    return total;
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
