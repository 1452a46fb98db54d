import { ConfigurationError, SendError, toError } from '../../message/errors.js';
import { isReplyError, isTransient, mayHaveRun } from '../../redis/errors.js';
import type { SharedConnection } from '../../redis/shared-connection.js';
import { SAFE_ARGUMENT_SIZE } from '../../redis/size-limits.js';
import { Batcher } from '../../support/batcher.js';
import { Timer, within } from '../../support/clock.js';
import { atEndOfTick, monotonicTime, nextTick } from '../../support/real-time.js';
import { Overlap } from './overlap.js';
import type { Destination, Outgoing } from './writer.js';

/** The result of one message. */
export type WriteResult = string | null | Error;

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
  write(batch: readonly Addressed[], serial: number): Promise<WriteResult[]>;
}

/** What came of dropping history from a full Redis. `soon`: a reader has yet to pass some. */
export type Room = 'made' | 'soon' | 'none';

/** A message, and the caller who waits for it. */
class Send implements Addressed {
  isSettled = false;

  constructor(
    readonly destination: Destination,
    readonly message: Outgoing,
    readonly deadline: number,
    readonly resolve: (result: string | null) => void,
    readonly reject: (error: Error) => void,
  ) {}
}

const isWaiting = (send: Send): boolean => !send.isSettled;

const needsCheck = ({ destination, message }: Send): boolean =>
  Boolean(destination.partOf ?? message.restamp) || message.size + HEAD_SIZE > SAFE_ARGUMENT_SIZE;

/** Keeps one script call to a few milliseconds of Redis's only thread. */
const LIMIT = { items: 1_000, bytes: 4 * 1024 * 1024 };

/** What a delayed send is packed with. */
const HEAD_SIZE = 64;

/** Numbers batches across all buffers, so that a key's numbers rise though its buffer is replaced. */
let lastSerial = 0;

/** The sends waiting for one key, stored in order. Each is settled by its deadline, and never sent after that. */
export class SendBuffer {
  readonly batcher: Batcher<Send> = new Batcher({
    limit: () => ({ items: Math.min(this.overlap.share, LIMIT.items), bytes: LIMIT.bytes }),
    sizeOf: (send) => send.message.size,
    send: (batch) => this.send(batch),
  });
  readonly deadlineTimer: Timer = new Timer(() => this.expire());
  private readonly overlap = new Overlap();
  private unsettled = 0;
  /** Set while Redis may have run the batch. From then on it can only be repeated whole, under this serial. */
  private written: { sends: Send[]; serial: number } | undefined;

  constructor(
    private readonly name: string,
    private readonly writer: BatchWriter,
    private readonly connection: SharedConnection,
    private readonly sendTimeout: number,
    private readonly makeRoom: () => Promise<Room>,
    private readonly onSettled: (message: Outgoing, isIdle: boolean) => void,
  ) {}

  add(destination: Destination, message: Outgoing): Promise<string | null> {
    const deadline = message.deadline ?? monotonicTime() + this.sendTimeout;
    let send!: Send;
    const result = new Promise<string | null>(
      (resolve, reject) => (send = new Send(destination, message, deadline, resolve, reject)),
    );
    this.batcher.add(send);
    // After the write, which setting a timer would delay. It stays set between sends, to spare each that cost.
    if (this.unsettled++ === 0 && !this.deadlineTimer.isSet) nextTick(() => this.expire());
    // The timer goes by the oldest send, and this one may be due before it.
    if (message.deadline !== undefined) {
      const settled = result.catch(() => {});
      void within(deadline - monotonicTime(), settled).then(() => this.timeOut([send]));
    }
    return result;
  }

  /** Rejects everything that has not been confirmed. */
  close(): void {
    const { batch = [], waiting, loop } = this.batcher;
    loop.close();
    this.deadlineTimer.clear();
    this.reject(
      [...batch, ...waiting.take()],
      `The application shut down before Redis confirmed a send to "${this.name}".`,
    );
  }

  /** Throws if the batch is to be tried again. */
  private async send(batch: Send[], mayMakeRoom: boolean = true): Promise<void> {
    const { connection, writer, written, overlap } = this;
    // A repeat must not carry a send whose caller has been told that it failed.
    if (written?.sends.some((send) => send.isSettled)) this.timeOut(batch);
    try {
      if (batch.some(isWaiting)) {
        if (!connection.isUp) await connection.reach();
        if (!written && batch.some(needsCheck)) await this.check(batch);
        const { sends, serial } = (this.written ??= {
          sends: batch.filter(isWaiting),
          serial: ++lastSerial,
        });
        const sentAt = monotonicTime();
        const results = sends.length > 0 ? await writer.write(sends, serial) : [];
        // The other half leaves before these callers run, for Redis to store meanwhile.
        if (overlap.isOn) nextTick(() => this.answer(sends, results, sentAt));
        else this.answer(sends, results, sentAt);
      }
    } catch (thrown) {
      const error = toError(thrown);
      if (!mayHaveRun(error)) this.written = written;
      if (mayMakeRoom && isReplyError(error, 'OOM')) {
        const room = await this.makeRoom();
        if (room === 'soon') throw error;
        // It tries again even if it frees nothing, since another process may just have.
        return this.send(batch, room === 'made');
      }
      if (isTransient(error) && (writer.isRepeatable || !this.written)) throw error;
      this.reject(
        batch,
        error instanceof ConfigurationError ? error : describeRefusal(this.name, error),
      );
    }
    this.written = undefined;
  }

  private answer(sends: Send[], results: WriteResult[], sentAt: number): void {
    sends.forEach((send, index) => this.settle(send, results[index]!));
    if (sends.length === 1 && !this.overlap.isOn) return;
    const answeredAt = monotonicTime();
    const others = this.unsettled;
    atEndOfTick(() =>
      this.overlap.record({
        roundTrip: answeredAt - sentAt,
        answered: sends.length,
        callersTime: monotonicTime() - answeredAt,
        sentAgain: this.unsettled - others,
        unsettled: this.unsettled,
      }),
    );
  }

  /** Does what only a connection allows, and rejects the sends that must not be written. */
  private async check(batch: Send[]): Promise<void> {
    for (const destination of new Set(batch.map((send) => send.destination))) {
      const refusal = await this.writer.check?.(destination);
      if (refusal)
        this.reject(
          batch.filter((send) => send.destination === destination),
          refusal,
        );
    }
    for (const send of batch) {
      const { restamp, size } = send.message;
      restamp?.();
      if (size + HEAD_SIZE <= SAFE_ARGUMENT_SIZE) continue;
      // Redis would close the connection on a message that is too large for it, and fail the whole batch.
      const refusal = await this.connection.limits.refusalOf(size + HEAD_SIZE);
      if (refusal) this.reject([send], `Sending to "${this.name}" failed: ${refusal}.`);
    }
  }

  private expire(): void {
    const { batch = [], waiting } = this.batcher;
    const now = monotonicTime();
    const late = batch.filter((send) => send.deadline <= now);
    while (waiting.first && waiting.first.deadline <= now) late.push(waiting.shift()!);
    this.timeOut(late);
    const oldest = batch.find(isWaiting) ?? waiting.first;
    if (oldest) this.deadlineTimer.fireWithin(oldest.deadline - now);
  }

  private reject(sends: Send[], reason: string | Error): void {
    const written = new Set(this.written?.sends);
    const [unsent, unsure] = [false, true].map((mayBeStored) =>
      typeof reason === 'string' ? new SendError(reason, mayBeStored) : reason,
    );
    for (const send of sends) this.settle(send, written.has(send) ? unsure! : unsent!);
  }

  private settle(send: Send, result: WriteResult): void {
    if (send.isSettled) return;
    send.isSettled = true;
    if (result instanceof Error) send.reject(result);
    else send.resolve(result && (send.destination.partOf?.idPrefix ?? '') + result);
    this.onSettled(send.message, --this.unsettled === 0);
  }

  private timeOut(sends: Send[]): void {
    if (!sends.some(isWaiting)) return;
    const { connection, name, sendTimeout } = this;
    const failure = this.batcher.loop.failure as Error | undefined;
    const cause = connection.isUp ? (connection.lastError ?? failure) : connection.unreachable();
    const largest = sends.reduce((most, { message }) => Math.max(most, message.size), 0);
    const settings = connection.limits.suspectsFor(largest + HEAD_SIZE);
    const advice = settings ? ` If Redis is up, the message may be above its ${settings}.` : '';
    this.reject(
      sends,
      `Sending to "${name}" timed out after ${sendTimeout} ms: ${cause?.message ?? 'Redis did not answer'}.${advice}`,
    );
  }
}

function describeRefusal(name: string, error: Error): string {
  const cause = isReplyError(error, 'OOM')
    ? 'Redis is at its maxmemory. Let the consumers catch up, shorten the retention of streams, or raise the limit'
    : error.message.replace(/\.$/, '');
  return `Sending to "${name}" failed: ${cause}.`;
}
