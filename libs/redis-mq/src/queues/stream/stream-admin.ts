import { Ledger, type Structure } from '../../engine/ledger/ledger.js';
import { ConfigurationError } from '../../message/errors.js';
import { type QueueKey, runInSteps } from '../../redis/queue-key.js';
import { type Entry, pagesOf } from './entries.js';
import { historyIsGone } from './history.js';
import * as lua from './lua.generated.js';
import { LEDGER_CONSUMER } from './pending.js';
import { idBefore, type StreamPosition } from './terms.js';

/** A member of a consumer group, as Redis lists it. */
export interface ConsumerInfo {
  name: string;
  /** Entries delivered to it and not acknowledged. */
  pending: number;
}

/** The admin's commands on one Redis stream. */
export class StreamAdmin {
  constructor(readonly stream: QueueKey<Structure>) {}

  async range(start: string, end: string, limit: number, newestFirst: boolean): Promise<Entry[]> {
    const entries: Entry[] = [];
    const pages = pagesOf(
      this.stream,
      newestFirst ? [end, start] : [start, end],
      newestFirst ? 'reverse' : 'forward',
      limit,
    );
    for await (const page of pages) entries.push(...page.entries);
    return entries;
  }

  async describe(): Promise<{ length: number; groups: string[]; isTrimmed: boolean }> {
    const [length, groups, isTrimmed] = await this.stream.run<[number, Buffer[], number]>(
      lua.describe,
    );
    return { length, groups: groups.map(String), isTrimmed: isTrimmed === 1 };
  }

  createGroup(group: string, from: StreamPosition): Promise<boolean> {
    return this.placeGroup(group, 'CREATE', from);
  }

  async rewindGroup(group: string, to: StreamPosition): Promise<void> {
    await this.placeGroup(group, 'SETID', to);
    for (const set of ['due', 'dead', 'rewound'])
      await new Ledger(this.stream, group).scan(lua.afterRewind, [set]);
  }

  async destroyGroup(group: string, force: boolean): Promise<boolean> {
    const result = await runInSteps(() =>
      new Ledger(this.stream, group).run(lua.destroyGroup, [Number(force)]),
    );
    if (result >= 0) return result === 1;
    throw new ConfigurationError(
      `The group "${group}" of "${this.stream.name}" has unfinished messages or dead letters. ` +
        'Finish or purge them, or pass { force: true } to discard them.',
    );
  }

  async consumers(group: string): Promise<ConsumerInfo[]> {
    const { connection, key } = this.stream;
    const rows = await connection.call<[Buffer, Buffer, Buffer, number][]>('xinfo', [
      'CONSUMERS',
      key,
      group,
    ]);
    return rows.map(([, name, , pending]) => ({ name: name.toString(), pending }));
  }

  async createConsumer(group: string, consumer: string): Promise<boolean> {
    const { connection, key } = this.stream;
    return (await connection.call('xgroup', ['CREATECONSUMER', key, group, consumer])) === 1;
  }

  /** Gives how many messages it released to the group. */
  async deleteConsumer(group: string, consumer: string): Promise<number> {
    if (consumer !== LEDGER_CONSUMER) return new Ledger(this.stream, group).dismiss(consumer);
    throw new ConfigurationError(
      '"mq:ledger" holds the retries of the group, and goes when they do.',
    );
  }

  private async placeGroup(group: string, verb: string, at: StreamPosition): Promise<boolean> {
    const { stream } = this;
    const [isPlaced, , isGone] = await stream.run<[number, Buffer, number?]>(lua.placeGroup, [
      group,
      verb,
      idBefore(at),
      0,
    ]);
    if (isGone) stream.keyspace.events.warn(historyIsGone(`The group "${group}"`, stream.name));
    return isPlaced === 1;
  }
}
