import { ConfigurationError } from '../../message/errors.js';
import type { StoredDeadLetter } from '../../message/stored-message.js';
import type { SharedConnection } from '../../redis/shared-connection.js';
import { report, type WorkerInfo } from './inspector.js';
import type { Ledger } from './ledger.js';
import * as lua from './lua.generated.js';
import { DEAD_STEP, type DeadCount, chunksOf, type Queue, type QueueStats } from './queue.js';
import { type LetterRow, readLetter } from './stored-letter.js';

/** Inspects and repairs a queue through its ledger. Inspecting consumes nothing. */
export class RedisQueue implements Queue {
  private readonly connection: SharedConnection;

  constructor(readonly ledger: Ledger) {
    this.connection = ledger.queue.connection;
  }

  stats(): Promise<QueueStats> {
    return report(this.ledger);
  }

  /** Throws if its key is something else. */
  async exists(): Promise<boolean> {
    const { companionKeys = [] } = this.ledger.queue.kind;
    const keys = ['state', 'held', 'due', 'dead', 'schedule', ...companionKeys].map(
      this.ledger.keyOf,
    );
    return (
      (await this.ledger.queue.checkType()) ||
      (await this.connection.call<number>('exists', keys)) > 0
    );
  }

  /** Clears what it has left if it is empty and unused, and gives whether nothing remains. */
  async sweep(): Promise<boolean> {
    return (await this.ledger.run(lua.sweep)) === 1;
  }

  groups(): Promise<string[]> {
    const { queue } = this.ledger;
    return queue.kind.groupsOf?.(queue) ?? Promise.resolve([]);
  }

  /** The handlers that read it now or, if none does, the last that did. */
  async handlers(): Promise<string[]> {
    const { connection, ledger } = this;
    const heartbeats = await connection.call<Buffer[]>('hvals', [ledger.keyOf('workers')]);
    if (heartbeats.length > 0)
      return heartbeats.map((json) => (JSON.parse(json.toString()) as WorkerInfo).handler);
    const last = await connection.call<Buffer | null>('hget', [ledger.keyOf('state'), 'handler']);
    return last ? [last.toString()] : [];
  }

  async countDead(): Promise<DeadCount> {
    const dead = this.ledger.keyOf('dead');
    const [, newest = 0] = await this.connection.call<Buffer[]>('zrange', [
      dead,
      -1,
      -1,
      'WITHSCORES',
    ]);
    return {
      count: await this.connection.call('zcount', [dead, '-inf', newest]),
      upTo: Number(newest),
    };
  }

  async deadTokens(offset: number, limit: number, upTo?: number): Promise<string[]> {
    const range =
      upTo === undefined
        ? [offset, offset + limit - 1]
        : ['-inf', upTo, 'BYSCORE', 'LIMIT', offset, limit];
    if (limit === 0) return [];
    return (
      await this.connection.call<Buffer[]>('zrange', [this.ledger.keyOf('dead'), ...range])
    ).map(String);
  }

  async findDead(ids: readonly string[]): Promise<string[][]> {
    const { deadNames } = this.ledger.queue.kind;
    if (!deadNames) return ids.map((id) => [id]);
    const found: string[][] = [];
    for (const some of chunksOf(ids)) found.push(...(await deadNames.tokensOf(this.ledger, some)));
    return found;
  }

  async readDead(tokens: readonly string[]): Promise<StoredDeadLetter[]> {
    const { ledger } = this;
    const letters: StoredDeadLetter[] = [];
    for (let at = 0; at < tokens.length;) {
      const [done, page] = await ledger.run<[number, LetterRow[]]>(
        lua.listDead,
        tokens.slice(at, at + DEAD_STEP),
      );
      const dead = page.map(([token]) => token.toString());
      const ids = (await ledger.queue.kind.deadNames?.idsOf(ledger, dead)) ?? dead;
      letters.push(...page.map((row, index) => readLetter(ledger, row, ids[index])));
      at += done;
    }
    return letters;
  }

  clearDead(action: 'redrive' | 'purge', tokens: readonly string[], upTo: number): Promise<number> {
    return this.ledger.run(lua.clearDead, [action, upTo, ...tokens]);
  }

  /** Throws if its key or its ledger is that of something else. All kinds name their ledgers alike. */
  async assertOwn(): Promise<void> {
    const { queue, keyOf } = this.ledger;
    const { redisType, companionKeys } = queue.kind;
    if (await queue.checkType()) {
      if (
        !companionKeys ||
        (await this.connection.call<number>('exists', companionKeys.map(keyOf))) > 0
      )
        return;
      throw new ConfigurationError(
        `The key "${queue.key}" holds a ${redisType}, which is no queue.`,
      );
    }
    const type = String(
      (await this.connection.call<Buffer | null>('hget', [keyOf('state'), 'type'])) ?? redisType,
    );
    if (type !== redisType)
      throw new ConfigurationError(
        `"${queue.name}" was last read as a ${type}, not a ${redisType}.`,
      );
  }

  async clear(onStep: (count: number) => void): Promise<void> {
    await this.assertOwn();
    const { waiting, retrying, delayedSends } = await report(this.ledger);
    // With a bound, senders cannot keep this going. The delayed sends of a stream are not one group's.
    for (let left = waiting + retrying + (this.ledger.group ? 0 : delayedSends); left > 0;) {
      const count = await this.ledger.run<number>(lua.clear, [Math.min(left, DEAD_STEP)]);
      if (count === 0) return;
      left -= count;
      onStep(count);
    }
  }

  /** Gives `false`, and leaves it, if it has unfinished messages other than `mayWait` waiting ones. */
  async remove(mayWait: number | undefined): Promise<boolean> {
    return (await this.ledger.run(lua.remove, [mayWait ?? ''])) === 1;
  }

  async setPaused(paused: boolean): Promise<boolean> {
    return (await this.ledger.run(lua.pause, [Number(paused)])) === 1;
  }
}
