import { explain, explainWrongType } from '../redis/wrong-type.js';
import { type Ledger, ledgerScript } from './ledger.js';
import { pause } from './lua.generated.js';
import {
  ambiguousId,
  type DeadCount,
  type Queue,
  type QueueStats,
  type StoredDeadLetter,
} from './queue.js';

const pauseScript = ledgerScript(pause);

/** Dead letters per script call: a few milliseconds of Redis's only thread. */
const STEP = 500;

type CountReply = [waiting: number, active: number, retrying: number, dead: number, facts?: Buffer];
type Letter = [token: Buffer, failedAt: Buffer, record: Buffer, body: Buffer];

/** Reads and mends a queue through its ledger. Looking takes nothing. */
export class RedisQueue implements Queue {
  readonly name: string;

  constructor(readonly ledger: Ledger) {
    this.name = ledger.name;
  }

  async stats(): Promise<QueueStats> {
    const { link, key, structure } = this.ledger;
    try {
      const [waiting, active, retrying, dead, facts] = await this.ledger.run<CountReply>(
        'count',
        '',
      );
      const uncounted = facts ? await structure.countUnread!(this.ledger, facts.toString()) : 0;
      return { waiting: waiting + uncounted, active, retrying, dead };
    } catch (error) {
      throw await explain(error, link, key, structure.redisType);
    }
  }

  /** Whether Redis holds anything of this queue. Throws if its key is something else. */
  async exists(): Promise<boolean> {
    const { link, key, keys, structure } = this.ledger;
    const type = String(await link.call<Buffer>('type', [key]));
    if (type === 'none') return (await link.call<number>('exists', [...keys])) > 0;
    if (type === structure.redisType) return true;
    throw await explainWrongType(link, key, structure.redisType);
  }

  async groups(): Promise<string[]> {
    const { link, key, group } = this.ledger;
    if (!group || !(await link.call<number>('exists', [key]))) return [];
    return (await link.call<Buffer[][]>('xinfo', ['GROUPS', key])).map(([, name]) => String(name));
  }

  async countDead(): Promise<DeadCount> {
    const { link } = this.ledger;
    const dead = this.ledger.keyOf('dead');
    const [, newest = 0] = await link.call<Buffer[]>('zrange', [dead, -1, -1, 'WITHSCORES']);
    return { count: await link.call('zcount', [dead, '-inf', newest]), upTo: Number(newest) };
  }

  async deadLetters(offset: number, limit: number): Promise<StoredDeadLetter[]> {
    if (limit === 0) return [];
    const range = [this.ledger.keyOf('dead'), offset, offset + limit - 1];
    return this.readDead((await this.ledger.link.call<Buffer[]>('zrange', range)).map(String));
  }

  async findDead(ids: readonly string[]): Promise<StoredDeadLetter[]> {
    return this.readDead([...new Set((await this.tokensOf(ids)).flat())]);
  }

  async clearDead(
    action: 'redrive' | 'purge',
    ids: readonly string[] | undefined,
    upTo: number,
    progress: (count: number) => void,
  ): Promise<void> {
    const found = ids && (await this.tokensOf(ids));
    const shared = ids?.find((_, index) => found![index]!.length > 1);
    if (shared !== undefined) throw ambiguousId(shared);
    for await (const tokens of found ? inSteps(found.flat()) : this.allDead(upTo)) {
      progress(await this.ledger.run('clearDead', '', [action, upTo, ...tokens]));
    }
  }

  async setPaused(paused: boolean): Promise<void> {
    await this.ledger.run(pauseScript, '', [Number(paused)]);
  }

  private async readDead(tokens: readonly string[]): Promise<StoredDeadLetter[]> {
    const { ledger } = this;
    const letters: StoredDeadLetter[] = [];
    for (let at = 0; at < tokens.length;) {
      const [done, page] = await this.ledger.run<[number, Letter[]]>(
        'listDead',
        '',
        tokens.slice(at, at + STEP),
      );
      const dead = page.map(([token]) => token.toString());
      const ids = (await ledger.structure.deadNames?.idsOf(ledger, dead)) ?? dead;
      page.forEach(([, failedAt, record, body], index) => {
        const { error, stack, attempts } = JSON.parse(record.toString()) as StoredDeadLetter;
        const content = ledger.contentOf(body);
        letters.push({
          id: ids[index]!,
          content,
          error,
          stack,
          attempts,
          failedAt: new Date(Number(failedAt)),
        });
      });
      at += done;
    }
    return letters;
  }

  private async *allDead(upTo: number): AsyncGenerator<string[]> {
    const range = [this.ledger.keyOf('dead'), '-inf', upTo, 'BYSCORE', 'LIMIT', 0, STEP];
    for (let size = STEP; size === STEP;) {
      const tokens = await this.ledger.link.call<Buffer[]>('zrange', range);
      size = tokens.length;
      if (size > 0) yield tokens.map(String);
    }
  }

  private async tokensOf(ids: readonly string[]): Promise<string[][]> {
    const { deadNames } = this.ledger.structure;
    if (!deadNames) return ids.map((id) => [id]);
    const found: string[][] = [];
    for (const some of inSteps(ids)) found.push(...(await deadNames.tokensOf(this.ledger, some)));
    return found;
  }
}

function* inSteps(all: readonly string[]): Generator<string[]> {
  for (let at = 0; at < all.length; at += STEP) yield all.slice(at, at + STEP);
}
