import type { SharedConnection } from '../../redis/shared-connection.js';
import { report, type WorkerInfo } from './inspector.js';
import type { Ledger } from './ledger.js';
import * as lua from './lua.generated.js';
import {
  DEAD_STEP,
  type DeadCount,
  chunksOf,
  type Queue,
  type QueueStats,
  type StoredDeadLetter,
} from './queue.js';

type Letter = [token: Buffer, failedAt: Buffer, record: Buffer, body: Buffer, stack: Buffer];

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
    const keys = ['state', 'held', 'due', 'dead', 'schedule'].map(this.ledger.keyOf);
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
      const [done, page] = await ledger.run<[number, Letter[]]>(
        lua.listDead,
        tokens.slice(at, at + DEAD_STEP),
      );
      const dead = page.map(([token]) => token.toString());
      const ids = (await ledger.queue.kind.deadNames?.idsOf(ledger, dead)) ?? dead;
      page.forEach(([, diedAt, record, body, shared], index) => {
        const { error, stack: own, attempts } = JSON.parse(record.toString()) as StoredDeadLetter;
        const stack =
          shared.length > 0 ? (JSON.parse(shared.toString()) as string[]).join(error) : (own ?? '');
        const failedAt = new Date(Number(diedAt));
        letters.push({
          id: ids[index]!,
          content: ledger.contentOf(body),
          error,
          stack,
          attempts,
          failedAt,
        });
      });
      at += done;
    }
    return letters;
  }

  clearDead(action: 'redrive' | 'purge', tokens: readonly string[], upTo: number): Promise<number> {
    return this.ledger.run(lua.clearDead, [action, upTo, ...tokens]);
  }

  async setPaused(paused: boolean): Promise<boolean> {
    return (await this.ledger.run(lua.pause, [Number(paused)])) === 1;
  }
}
