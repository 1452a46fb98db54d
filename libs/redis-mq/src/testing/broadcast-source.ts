import { AtMostOnceSource } from '../consumer/at-most-once-source.js';
import type { Delivery, SourceListener } from '../consumer/source.js';
import { compareIds } from '../message/stream-terms.js';
import type { MemoryStream } from './memory-stream.js';

/** Reads every entry after `start` of a stream in memory, with no group. */
export class BroadcastSource extends AtMostOnceSource {
  readonly fault: undefined;
  private next = 0;
  private stopWatching: (() => void) | undefined;

  constructor(
    private readonly stream: MemoryStream,
    private readonly start: string,
  ) {
    super();
  }

  get scope(): string {
    return this.stream.name;
  }

  get ready(): boolean {
    return this.next < this.stream.entries.length;
  }

  open(listener: SourceListener): Promise<void> {
    this.stopWatching = this.stream.watchers.add(() => listener.changed());
    return Promise.resolve();
  }

  take(count: number): Promise<Delivery[]> {
    const entries = this.stream.entries.slice(this.next, this.next + count);
    this.next += entries.length;
    return Promise.resolve(
      entries
        .filter(({ id }) => compareIds(id, this.start) > 0)
        .map((entry) => ({ ...entry, token: entry.id, source: this.stream.name, attempt: 1 })),
    );
  }

  close(): Promise<void> {
    this.stopWatching?.();
    return Promise.resolve();
  }
}
