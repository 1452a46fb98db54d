import { Ledger, type Structure } from '../../engine/ledger/ledger.js';
import { ConfigurationError } from '../../message/errors.js';
import type { QueueKey } from '../../redis/queue-key.js';
import * as lua from './lua.generated.js';
import { type Entry, idBefore, type StreamPosition } from './terms.js';

/** A member of a consumer group, as Redis lists it. */
export interface ConsumerInfo {
  name: string;
  /** Entries delivered to it and not acknowledged. */
  pending: number;
}

/** The admin's commands on one Redis stream. */
export class StreamAdmin {
  constructor(readonly stream: QueueKey<Structure>) {}

  range(start: string, end: string, limit: number, newestFirst: boolean): Promise<Entry[]> {
    const { connection, key } = this.stream;
    const [command, ...bounds] = newestFirst ? ['xrevrange', end, start] : ['xrange', start, end];
    return connection.call(command, [key, ...bounds, 'COUNT', limit]);
  }

  async describe(): Promise<{ length: number; groups: string[]; isTrimmed: boolean }> {
    const [length, groups, isTrimmed] = await this.stream.run<[number, Buffer[], number]>(
      lua.describe,
    );
    return { length, groups: groups.map(String), isTrimmed: isTrimmed === 1 };
  }

  async createGroup(group: string, from: StreamPosition): Promise<boolean> {
    return (
      (await this.stream.run<[number]>(lua.placeGroup, [group, 'CREATE', idBefore(from), 0]))[0] ===
      1
    );
  }

  async rewindGroup(group: string, to: StreamPosition): Promise<void> {
    await this.stream.run(lua.placeGroup, [group, 'SETID', idBefore(to), 0]);
    for (const set of ['due', 'dead'])
      await new Ledger(this.stream, group).scan(lua.forgetRewound, [set]);
  }

  async destroyGroup(group: string, force: boolean): Promise<boolean> {
    const result = await new Ledger(this.stream, group).run<number>(lua.destroyGroup, [
      Number(force),
    ]);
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
    if (consumer !== 'mq:ledger') return new Ledger(this.stream, group).dismiss(consumer);
    throw new ConfigurationError(
      '"mq:ledger" holds the retries of the group, and goes when they do.',
    );
  }
}
