import { ConfigurationError, SendError, toError } from '../../message/errors.js';
import { isReplyError, isTransient, mayHaveRun } from '../../redis/errors.js';
import type { SharedConnection } from '../../redis/shared-connection.js';
import { Batcher } from '../../support/batcher.js';
import { Timer, within } from '../../support/clock.js';
import { endOfTick, monotonicTime } from '../../support/real-time.js';
import type { Destination, Outgoing } from './writer.js';

/** The result of one message. */
export type Receipt = string | null | Error;

/** A message, and where its caller addressed it. */
export interface Addressed {
  readonly destination: Destination;
  readonly message: Outgoing;
}

/** Writes batches to one key. */
export interface BatchWriter {
  /** Whether writing a batch again, under the same serial, stores nothing twice. */
  readonly isRepeatable: boolean;
  /** Gives why sends may not go to a destination, or at once nothing. */
  check?(destination: Destination): Promise<Error | undefined> | undefined;
  write(batch: readonly Addressed[], serial: number): Promise<Receipt[]>;
}

interface Send extends Addressed {
  readonly deadline: number;
  /** Unset once the caller has its answer. */
  settle: ((receipt: Receipt) => void) | undefined;
}

/** Keeps one script call to a few milliseconds of Redis's only thread. */
const LIMIT = { items: 1_000, bytes: 4 * 1024 * 1024 };

/** Numbers batches across all buffers, so that a key's numbers rise though its buffer is replaced. */
let lastSerial = 0;

/** The sends waiting for one key, stored in order. Each is settled by its deadline, and never sent after that. */
export class SendBuffer {
  /** The last send added, which is settled after all the others. */
  newest: Promise<string | null> | undefined;
  readonly batcher: Batcher<Send> = new Batcher({
    limit: LIMIT,
    sizeOf: (send) => send.message.size,
    send: (batch) => this.send(batch),
  });
  private readonly deadlineTimer = new Timer(() => this.expire());
  private unsettled = 0;
  /** Set while Redis may have run the batch. From then on it can only be repeated whole, under this serial. */
  private written: { sends: Send[]; serial: number } | undefined;

  constructor(
    private readonly name: string,
    private readonly writer: BatchWriter,
    private readonly connection: SharedConnection,
    private readonly sendTimeout: number,
    private readonly onSettled: (message: Outgoing, isIdle: boolean) => void,
  ) {}

  add(destination: Destination, message: Outgoing): Promise<string | null> {
    const deadline = message.deadline ?? monotonicTime() + this.sendTimeout;
    const send: Send = { destination, message, deadline, settle: undefined };
    this.newest = new Promise((resolve, reject) => {
      send.settle = (receipt) => {
        send.settle = undefined;
        if (receipt instanceof Error) reject(receipt);
        else resolve(receipt && (destination.partOf?.idPrefix ?? '') + receipt);
        if (--this.unsettled === 0) this.deadlineTimer.clear();
        this.onSettled(message, this.unsettled === 0);
      };
    });
    this.batcher.add(send);
    if (this.unsettled++ === 0) this.deadlineTimer.fireWithin(this.sendTimeout);
    // The timer goes by the oldest send, and this one may be due before it.
    if (message.deadline !== undefined) {
      const settled = this.newest.catch(() => {});
      void within(deadline - monotonicTime(), settled).then(
        () => send.settle && this.reject([send], this.describeTimeout()),
      );
    }
    return this.newest;
  }

  /** Rejects everything that has not been confirmed. */
  close(): void {
    const { batch = [], waiting, loop } = this.batcher;
    loop.close();
    this.reject(
      [...batch, ...waiting.take()],
      `The application shut down before Redis confirmed a send to "${this.name}".`,
    );
  }

  /** Throws if the batch is to be tried again. */
  private async send(batch: Send[]): Promise<void> {
    const { connection, writer, written } = this;
    // A repeat must not carry a send whose caller has been told that it failed.
    if (written?.sends.some((send) => !send.settle)) this.reject(batch, this.describeTimeout());
    try {
      if (batch.some((send) => send.settle)) {
        if (!connection.isUp) await connection.connect();
        if (!connection.isUp) throw connection.unreachable();
        if (writer.check && !written && batch.some((send) => send.destination.partOf))
          await this.check(batch);
        const { sends, serial } = (this.written ??= {
          sends: batch.filter((send) => send.settle),
          serial: ++lastSerial,
        });
        const receipts = sends.length > 0 ? await writer.write(sends, serial) : [];
        sends.forEach((send, index) => send.settle?.(receipts[index]!));
      }
    } catch (thrown) {
      const error = toError(thrown);
      if (!mayHaveRun(error)) this.written = written;
      if (isTransient(error) && (writer.isRepeatable || !this.written)) throw error;
      this.reject(
        batch,
        error instanceof ConfigurationError ? error : describeRefusal(this.name, error),
      );
    }
    this.written = undefined;
    // Callers that were just answered send again in this tick, and so share the next batch.
    await endOfTick();
  }

  private async check(batch: Send[]): Promise<void> {
    for (const destination of new Set(batch.map((send) => send.destination))) {
      const refusal = await this.writer.check!(destination);
      if (refusal)
        this.reject(
          batch.filter((send) => send.destination === destination),
          refusal,
        );
    }
  }

  private expire(): void {
    const { batch = [], waiting } = this.batcher;
    const now = monotonicTime();
    const late = batch.filter((send) => send.deadline <= now);
    while (waiting.first && waiting.first.deadline <= now) late.push(waiting.shift()!);
    this.reject(late, this.describeTimeout());
    const oldest = batch.find((send) => send.settle) ?? waiting.first;
    if (oldest) this.deadlineTimer.fireWithin(oldest.deadline - now);
  }

  private reject(sends: Send[], reason: string | Error): void {
    const written = new Set(this.written?.sends);
    const [unsent, unsure] = [false, true].map((mayBeStored) =>
      typeof reason === 'string' ? new SendError(reason, mayBeStored) : reason,
    );
    for (const send of sends) send.settle?.(written.has(send) ? unsure! : unsent!);
  }

  private describeTimeout(): string {
    const { connection, name, sendTimeout } = this;
    const failure = this.batcher.loop.failure as Error | undefined;
    const cause = connection.isUp ? (connection.lastError ?? failure) : connection.unreachable();
    return `Sending to "${name}" timed out after ${sendTimeout} ms: ${cause?.message ?? 'Redis did not answer'}.`;
  }
}

function describeRefusal(name: string, error: Error): string {
  const cause = isReplyError(error, 'OOM')
    ? 'Redis is at its maxmemory. Let the consumers catch up, shorten the retention of streams, or raise the limit'
    : error.message.replace(/\.$/, '');
  return `Sending to "${name}" failed: ${cause}.`;
}
