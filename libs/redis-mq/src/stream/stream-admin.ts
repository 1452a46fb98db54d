import { Ledger } from '../durable/ledger.js';
import { ConfigurationError } from '../message/errors.js';
import { idBefore, type StreamPosition } from '../message/stream-terms.js';
import { keysWithSchedule } from '../producer/store.js';
import type { Link } from '../redis/link.js';
import { explain } from '../redis/wrong-type.js';
import { type Entry, streamScripts, streamStructure } from './stream-structure.js';

/** A member of a consumer group, as Redis lists it. */
export interface ConsumerInfo {
  name: string;
  /** Entries delivered to it and not acknowledged. */
  pending: number;
}

/** The admin's commands on one Redis stream. */
export class StreamAdmin {
  constructor(
    private readonly link: Link,
    readonly name: string,
    private readonly key: string,
  ) {}

  range(start: string, end: string, limit: number, newestFirst: boolean): Promise<Entry[]> {
    const [command, ...bounds] = newestFirst ? ['xrevrange', end, start] : ['xrange', start, end];
    return this.link.call(command, [this.key, ...bounds, 'COUNT', limit]);
  }

  async describe(): Promise<{ length: number; groups: string[]; isTrimmed: boolean }> {
    const keys = keysWithSchedule(this.key);
    const [length, groups, isTrimmed] = await this.link.run<[number, Buffer[], number]>(
      streamScripts.describe,
      keys,
    );
    return { length, groups: groups.map(String), isTrimmed: isTrimmed === 1 };
  }

  async createGroup(group: string, from: StreamPosition): Promise<boolean> {
    return (await this.placeGroup(group, 'CREATE', from)) === 1;
  }

  async rewindGroup(group: string, to: StreamPosition): Promise<void> {
    await this.placeGroup(group, 'SETID', to);
    const ledger = this.ledger(group);
    for (const set of ['due', 'dead']) await ledger.scan(streamScripts.forgetRewound, [set]);
  }

  async destroyGroup(group: string, force: boolean): Promise<boolean> {
    const result = await this.ledger(group).run<number>(streamScripts.destroyGroup, '', [
      Number(force),
    ]);
    if (result >= 0) return result === 1;
    throw new ConfigurationError(
      `The group "${group}" of "${this.name}" has unfinished messages or dead letters. ` +
        'Finish or purge them, or pass { force: true } to discard them.',
    );
  }

  async consumers(group: string): Promise<ConsumerInfo[]> {
    const rows = await this.link.call<[Buffer, Buffer, Buffer, number][]>('xinfo', [
      'CONSUMERS',
      this.key,
      group,
    ]);
    return rows.map(([, name, , pending]) => ({ name: name.toString(), pending }));
  }

  async createConsumer(group: string, consumer: string): Promise<boolean> {
    return (await this.link.call('xgroup', ['CREATECONSUMER', this.key, group, consumer])) === 1;
  }

  /** Gives how many messages it handed back to the group. */
  async deleteConsumer(group: string, consumer: string): Promise<number> {
    if (consumer === 'mq:ledger') {
      throw new ConfigurationError(
        '"mq:ledger" holds the retries of the group, and goes when they do.',
      );
    }
    const ledger = this.ledger(group);
    let total = 0;
    for (let step; (step = await ledger.run<number>('leave', consumer)) > 0;) total += step;
    return total;
  }

  /** Throws `error`, in plain words if it is about the type of the key. */
  async explain(error: unknown): Promise<never> {
    throw await explain(error, this.link, this.key, 'stream');
  }

  private async placeGroup(group: string, verb: string, at: StreamPosition): Promise<number> {
    const args = [group, verb, idBefore(at), 0];
    return (await this.link.run<[number]>(streamScripts.placeGroup, [this.key], args))[0];
  }

  private ledger(group: string): Ledger {
    return new Ledger(this.link, streamStructure, this.name, this.key, group);
  }
}
