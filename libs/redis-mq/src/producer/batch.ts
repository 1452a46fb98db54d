import { SendError } from '../message/errors.js';
import type { Fifo } from '../message/fifo.js';
import type { Destination, Outgoing } from './writer.js';

/** The result of one message. */
export type Receipt = string | null | Error;

/** A message, and the caller who waits for it. */
export class Send {
  isSettled = false;

  constructor(
    readonly destination: Destination,
    readonly message: Outgoing,
    readonly deadline: number,
    private readonly resolve: (result: string | null) => void,
    private readonly reject: (error: Error) => void,
    private readonly onSettled: (message: Outgoing) => void,
  ) {}

  settle(receipt: Receipt): void {
    if (this.isSettled) return;
    this.isSettled = true;
    if (receipt instanceof Error) this.reject(receipt);
    else this.resolve(receipt && (this.destination.idPrefix ?? '') + receipt);
    this.onSettled(this.message);
  }
}

/** Keeps one script call to a few milliseconds of Redis's only thread. */
const MOST = { messages: 1_000, bytes: 4 * 1024 * 1024 };

/** Numbers batches across all outboxes, so that a key's numbers rise though its outbox is replaced. */
let lastSerial = 0;

/** Sends that travel together, oldest first, under one number however often they are tried. */
export class Batch {
  readonly serial: number = ++lastSerial;
  /** Set once Redis may have run it. From then on it can only be repeated whole. */
  isUnsure = false;
  private isOnWire = false;
  private sends: Send[] = [];

  constructor(waiting: Fifo<Send>) {
    for (let bytes = 0; waiting.first && this.sends.length < MOST.messages && bytes < MOST.bytes;) {
      bytes += waiting.first.message.size;
      this.sends.push(waiting.shift()!);
    }
  }

  /** The send that has waited longest and still does. */
  get oldest(): Send | undefined {
    return this.sends.find((send) => !send.isSettled);
  }

  /** Rejects the sends whose destination is refused. Only a batch that has never run may shrink. */
  async screen(
    check: (destination: Destination) => Promise<Error | undefined> | undefined,
  ): Promise<void> {
    for (const send of this.isUnsure ? [] : this.sends) {
      const verdict = send.isSettled ? undefined : check(send.destination);
      const refusal = verdict && (await verdict);
      if (!refusal) continue;
      const count = send.destination.partitionOf?.partitions;
      for (const other of this.sends) {
        if (other.destination.partitionOf?.partitions === count) other.settle(refusal);
      }
    }
  }

  /** Gives the messages to put on the wire. */
  leave(): Outgoing[] {
    this.isOnWire = true;
    this.sends = this.sends.filter((send) => !send.isSettled);
    return this.sends.map((send) => send.message);
  }

  confirm(receipts: Receipt[]): void {
    this.sends.forEach((send, index) => send.settle(receipts[index]!));
  }

  /** Notes a try that failed. */
  bounce(mayHaveRun: boolean): void {
    this.isUnsure ||= mayHaveRun && this.isOnWire;
    this.isOnWire = false;
  }

  /** Whether a repeat would carry a send whose caller has been told that it failed. */
  get isSpoiled(): boolean {
    return this.isUnsure && this.sends.some((send) => send.isSettled);
  }

  /** Rejects the sends that were due by `deadline`, or all. */
  fail(reason: string | Error, deadline: number = Infinity): void {
    const error =
      typeof reason === 'string' ? new SendError(reason, this.isUnsure || this.isOnWire) : reason;
    for (const send of this.sends) if (send.deadline <= deadline) send.settle(error);
  }
}
