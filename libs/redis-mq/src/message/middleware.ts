import type { CodecOption } from './codec.js';
import type { MessageContext } from './context.js';
import type { QueueKind } from './contract.js';
import type { HandlerIdentity } from './events.js';
import type { MessageHeaders } from './message.js';

/** One call of a producer. */
export interface SendCall {
  readonly kind: QueueKind;
  readonly name: string;
  readonly partitions: number | undefined;
  readonly count: number;
  readonly isBatch: boolean;
  readonly codec: CodecOption | undefined;
  /** Added to each message, under those that the caller gave. */
  readonly headers: Record<keyof MessageHeaders, string>;
}

/** One call of a handler: one message, or a batch. */
export interface HandlerCall extends HandlerIdentity {
  readonly kind: QueueKind;
  readonly messages: readonly MessageContext[];
  readonly isBatch: boolean;
}

/** Wraps a call. Around a send, it must call `next` before it returns, so that sends stay in order. */
export type Middleware<Call> = <Result>(call: Call, next: () => Promise<Result>) => Promise<Result>;

/** The middleware around one sort of call. The first to be added is the outermost. */
export class Chain<Call> {
  private readonly all: Middleware<Call>[] = [];

  get isEmpty(): boolean {
    return this.all.length === 0;
  }

  use(middleware: Middleware<Call>): void {
    this.all.push(middleware);
  }

  run<Result>(call: Call, last: () => Promise<Result>, from: number = 0): Promise<Result> {
    return this.all[from]?.(call, () => this.run(call, last, from + 1)) ?? last();
  }
}
