import { requireRedis } from '../broker/redis-broker.js';
import { type Row, walk } from '../engine/ledger/browse.js';
import { chunksOf, type Queue, STEP, sumOf } from '../engine/ledger/queue.js';
import type { RedisQueue } from '../engine/ledger/redis-queue.js';
import { ConfigurationError } from '../message/errors.js';
import { type DeadLetter, present } from '../message/stored-message.js';
import { idPrefix, splitByPartition } from '../queues/stream/partitioning.js';
import * as rule from '../support/rules.js';
import { causeIn, countCause, type DeadLetterCause } from './causes.js';
import { MessageOperations, type PageOptions, pageRules } from './message-operations.js';
import { readTarget, type Target } from './target.js';

/** Which dead letters to show. */
export interface DeadLetterOptions extends PageOptions {
  /** Only those with these ids, in place of a page. */
  ids?: readonly string[];
}

/** Options of work that can be long. */
export interface ProgressOptions {
  /** Called after each step, with the count so far. */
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

export const progressRules: rule.Rules<ProgressOptions> = { onProgress: rule.callback };

const clearRules = (queues: Queue[]): rule.Rules<ClearOptions> => ({
  ...progressRules,
  cause: rule.text,
  upTo: rule.matching('what countDeadLetters gave for this target', (marks) =>
    new RegExp(`^(\\d+(\\.\\d+)?,){${queues.length}}$`).test(`${String(marks)},`),
  ),
});

const idsRule = rule.matching(
  'an array of strings',
  (ids) => Array.isArray(ids) && ids.every((id) => typeof id === 'string'),
);

/** The part of the admin that is about dead letters. */
export class DeadLetterOperations extends MessageOperations {
  /**
   * The dead letters of a queue by cause, most first. `redrive` and `purge` take a `cause`, with this `upTo`.
   * It reads every letter's error, in steps, and tells up to 1,000 causes apart.
   */
  async deadLetterCauses(
    target: Target,
    options: ProgressOptions = {},
  ): Promise<DeadLetterCount & { causes: DeadLetterCause[] }> {
    const { onProgress } = rule.readOptions('deadLetterCauses', options, progressRules);
    const queues = await this.redisQueues('deadLetterCauses', readTarget(target));
    const { upTo } = await countOf(queues);
    const byCause = new Map<string, DeadLetterCause>();
    let count = 0;
    for (const [partition, mark] of upTo.split(',').entries()) {
      for await (const rows of rowsOf(queues[partition]!, Number(mark))) {
        for (const { record, time } of rows) countCause(byCause, record, time!);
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
    return await countOf(await this.queuesOf(target));
  }

  /** Runs dead letters again from their first attempt, for this target only. With no `ids`, all. */
  redrive(target: Target, ids?: readonly string[], options?: ClearOptions): Promise<number> {
    return this.clearDead('redrive', target, ids, options);
  }

  /** Deletes dead letters for good, and gives how many. With no `ids`, all. */
  purge(target: Target, ids?: readonly string[], options?: ClearOptions): Promise<number> {
    return this.clearDead('purge', target, ids, options);
  }

  private async clearDead(
    action: 'redrive' | 'purge',
    target: Target,
    ids: readonly string[] | undefined,
    options: ClearOptions = {},
  ): Promise<number> {
    if (ids !== undefined) rule.readValue(action, 'ids', ids, idsRule);
    const address = readTarget(target);
    return await this.broker.order.changeAll(address.name, async (release) => {
      const queues = await this.broker.queues(address);
      const { onProgress, upTo, cause } = rule.readOptions(action, options, clearRules(queues));
      if (cause !== undefined && ids)
        throw new ConfigurationError(`${action}: give ids or a "cause", not both.`);
      if (cause !== undefined) requireRedis(this.broker, `RedisMqAdmin.${action} by cause`);
      const split = ids && splitByPartition(ids, queues.length);
      // The marks bound the work, so that messages which are dead-lettered again cannot keep it going.
      const marks = (upTo ?? (await countOf(queues)).upTo).split(',').map(Number);
      let total = 0;
      for (const [partition, queue] of queues.entries()) {
        const mark = marks[partition]!;
        for await (const tokens of select(queue, mark, split?.[partition], cause)) {
          total += await queue.clearDead(action, tokens, mark);
          // Later calls on the queue may start after the first step, so that long work stalls no send.
          if (total >= STEP) release();
          onProgress?.(total);
        }
      }
      return total;
    });
  }

  protected queuesOf(target: Target): Promise<Queue[]> {
    return this.broker.queues(readTarget(target));
  }
}

async function countOf(queues: Queue[]): Promise<DeadLetterCount> {
  const parts = await Promise.all(queues.map((queue) => queue.countDead()));
  return { count: sumOf(parts, ({ count }) => count), upTo: parts.map(({ upTo }) => upTo).join() };
}

/** The tokens to clear, in steps: those of the ids, or of the cause, or else all. The caller clears each step before the next. */
async function* select(
  queue: Queue,
  upTo: number,
  ids: string[] | undefined,
  cause: string | undefined,
): AsyncGenerator<string[]> {
  if (ids) {
    const found = await queue.findDead(ids);
    const shared = ids.find((_, index) => found[index]!.length > 1);
    if (shared !== undefined)
      throw new ConfigurationError(
        `Several dead letters have the id "${shared}". Name each by the id that it is listed with.`,
      );
    yield* chunksOf(found.flat());
  } else if (cause !== undefined) {
    for await (const rows of rowsOf(queue as RedisQueue, upTo))
      yield rows.filter(({ record }) => causeIn(record) === cause).map(({ token }) => token);
  } else {
    for (let tokens; (tokens = await queue.deadTokens(0, STEP, upTo)).length > 0;) yield tokens;
  }
}

/** The dead letters that had died by `upTo`, without their bodies. */
async function* rowsOf({ ledger }: RedisQueue, upTo: number): AsyncGenerator<Row[]> {
  for await (const { rows } of walk([ledger], { state: 'dead', withoutBodies: true }, STEP)) {
    yield rows.filter(({ time }) => time! <= upTo);
    if (rows.some(({ time }) => time! > upTo)) return;
  }
}
