import { SendError } from '../../message/errors.js';
import type { SharedConnection } from '../../redis/shared-connection.js';
import { within } from '../../support/clock.js';
import { type BatchWriter, type Room, SendBuffer } from './send-buffer.js';
import type { Destination, Outgoing, Writer } from './writer.js';

/** What all waiting sends may weigh, with `OVERHEAD` for the objects around each. */
const MOST_WAITING_BYTES = 256 * 1024 * 1024;
const OVERHEAD = 512;
/** Idle buffers are kept, to spare a lone send making one, but not for every name an app makes up. */
const MOST_IDLE = 1_000;

/** A send buffer for each key, under one limit on memory. */
export class SendBuffers implements Writer {
  private readonly byKind: Record<string, Map<string, SendBuffer>> = {};
  private waitingBytes = 0;
  private onEmpty: (() => void) | undefined;
  private isClosed = false;

  /** @param makeRoom Drops the history that may go when Redis is full. Never rejects. */
  constructor(
    private readonly connection: SharedConnection,
    private readonly sendTimeout: number,
    private readonly writerOf: (destination: Destination) => BatchWriter,
    private readonly makeRoom: (destination: Destination) => Promise<Room>,
  ) {
    connection.watch(() => this.all.forEach((buffer) => buffer.batcher.loop.retryNow()));
  }

  private get all(): SendBuffer[] {
    return Object.values(this.byKind).flatMap((buffers) => [...buffers.values()]);
  }

  write(destination: Destination, message: Outgoing): Promise<string | null> {
    const { kind, name } = destination;
    if (this.isClosed || this.waitingBytes > MOST_WAITING_BYTES) {
      const cause = this.isClosed
        ? 'the application has shut down'
        : '256 MiB of sends are already waiting for Redis; await sends before making more';
      return Promise.reject(new SendError(`Cannot send to "${name}": ${cause}.`, false));
    }
    this.waitingBytes += message.size + OVERHEAD;
    return (this.byKind[kind]?.get(name) ?? this.create(destination)).add(destination, message);
  }

  /** Gives waiting sends up to `limit` ms, and rejects those left. */
  async close(limit: number): Promise<void> {
    if (this.waitingBytes > 0)
      await within(limit, new Promise<void>((resolve) => (this.onEmpty = resolve)));
    this.isClosed = true;
    for (const buffer of this.all) buffer.close();
  }

  private create(destination: Destination): SendBuffer {
    const { kind, name } = destination;
    const buffers = (this.byKind[kind] ??= new Map());
    const onSettled = (message: Outgoing, isIdle: boolean): void => {
      this.waitingBytes -= message.size + OVERHEAD;
      if (this.waitingBytes === 0) this.onEmpty?.();
      if (!isIdle || buffers.size <= MOST_IDLE) return;
      buffers.delete(name);
      buffer.deadlineTimer.clear();
    };
    const buffer: SendBuffer = new SendBuffer(
      name,
      this.writerOf(destination),
      this.connection,
      this.sendTimeout,
      () => this.makeRoom(destination),
      onSettled,
    );
    buffers.set(name, buffer);
    return buffer;
  }
}
