import { within } from '../message/clock.js';
import { SendError } from '../message/errors.js';
import type { Link } from '../redis/link.js';
import { Outbox, type Route } from './outbox.js';
import type { Destination, Outgoing } from './writer.js';

/** What all waiting sends may weigh, with `OVERHEAD` for the objects around each. */
const MOST_WAITING_BYTES = 256 * 1024 * 1024;
const OVERHEAD = 512;
/** Idle outboxes are kept, to spare a lone send making one, but not for every name an app makes up. */
const MOST_IDLE = 1_000;

/** An outbox for each key, under one limit on memory. */
export class Outboxes {
  private readonly open: Record<Destination['kind'], Map<string, Outbox>> = {
    stream: new Map(),
    list: new Map(),
    channel: new Map(),
    delayed: new Map(),
  };
  private waitingBytes = 0;
  private onEmpty: (() => void) | undefined;
  private isClosed = false;

  constructor(
    private readonly link: Link,
    private readonly sendTimeout: number,
    private readonly routeTo: (destination: Destination) => Route,
  ) {}

  add(destination: Destination, message: Outgoing): Promise<string | null> {
    if (this.isClosed || this.waitingBytes > MOST_WAITING_BYTES) {
      const cause = this.isClosed
        ? 'the application has shut down'
        : '256 MiB of sends are already waiting for Redis; await sends before making more';
      return Promise.reject(
        new SendError(`Cannot send to "${destination.name}": ${cause}.`, false),
      );
    }
    this.waitingBytes += message.size + OVERHEAD;
    const outbox = this.open[destination.kind].get(destination.name) ?? this.create(destination);
    return outbox.add(destination, message);
  }

  /** Resolves once the sends now waiting for a destination are settled, one way or the other. */
  async flush(destination: Destination): Promise<void> {
    await this.open[destination.kind].get(destination.name)?.newest?.catch(() => {});
  }

  /** Gives waiting sends up to `limit` ms, and rejects those left. */
  async close(limit: number): Promise<void> {
    if (this.waitingBytes > 0) {
      await within(limit, new Promise<void>((resolve) => (this.onEmpty = resolve)));
    }
    this.isClosed = true;
    for (const outboxes of Object.values(this.open)) {
      for (const outbox of outboxes.values()) outbox.abandon();
    }
  }

  private create(destination: Destination): Outbox {
    const outboxes = this.open[destination.kind];
    const outbox = new Outbox(
      this.routeTo(destination),
      this.link,
      this.sendTimeout,
      (message) => {
        this.waitingBytes -= message.size + OVERHEAD;
        if (this.waitingBytes === 0) this.onEmpty?.();
      },
      () => outboxes.size > MOST_IDLE && outboxes.delete(destination.name),
    );
    outboxes.set(destination.name, outbox);
    return outbox;
  }
}
