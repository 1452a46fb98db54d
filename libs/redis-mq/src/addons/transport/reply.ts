import { randomUUID } from 'node:crypto';
import { Timer } from '../../support/clock.js';
import type { MessageContext } from '../../message/context.js';
import { PostponeError, UnrecoverableError } from '../../message/errors.js';
import { HEADERS } from './inbox-layout.js';
import type { Replier, StepArguments } from './replier.js';

/** How often a run with nothing to send asks whether its caller still waits. */
const CHECK_INTERVAL = 1_000;
/** How soon to look again for a client that is dead or reconnecting. */
const ABSENCE_DELAY = 250;
/** What lua/answer.lua says of a step. */
const [YES, NO, LATER] = [1, 0, -1];

/** Writes the reply of one run of a request to the caller's inbox: in order, each packet once. */
export class Reply {
  readonly requestId: string;
  /** Resolves when `finish` settles, and never rejects. */
  readonly ended: Promise<void>;
  /** The handler has been called, and has given nothing yet. */
  isHandlerBusy: boolean = false;
  isOver: boolean = false;
  private readonly client: string;
  private readonly run = randomUUID();
  /** Made on demand, since most handlers never look at the signal. */
  private controller: AbortController | undefined;
  private readonly nextCheck = new Timer(() => this.take('check', this.pushed));
  private readonly grace = new Timer(() => this.end());
  private onClaimed: ((answer: number) => void) | undefined;
  private onEnd!: () => void;
  private failure: Error | undefined;
  private pushed = 0;
  private hasLastPacket = false;

  /** @param gracePeriod How long a handler whose caller has left may take for its first value. */
  constructor(
    private readonly replier: Replier,
    private readonly message: MessageContext,
    private readonly gracePeriod: number,
  ) {
    this.client = message.headers[HEADERS.client]!;
    this.requestId = message.headers[HEADERS.request]!;
    this.ended = new Promise((resolve) => (this.onEnd = resolve));
    message.signal.addEventListener('abort', () => this.interrupt());
  }

  /** Aborts with the message's own signal, and when the caller gives up. */
  get signal(): AbortSignal {
    return (this.controller ??= new AbortController()).signal;
  }

  get isAborted(): boolean {
    return this.controller?.signal.aborted ?? false;
  }

  /** Whether to run the handler: the caller still waits, and no other service is answering. */
  async claim(): Promise<boolean> {
    this.take('claim', this.message.headers[HEADERS.registration] ?? '');
    const answer = await new Promise<number>((resolve) => (this.onClaimed = resolve));
    if (this.failure) throw this.failure;
    if (answer === LATER) throw new PostponeError(ABSENCE_DELAY);
    return answer === YES && !this.isOver;
  }

  push(packet: string, isLast: boolean): void {
    if (this.isAborted) this.end();
    if (this.isOver || this.hasLastPacket) return;
    this.hasLastPacket = isLast;
    this.take(isLast ? 'last' : 'next', this.pushed++, packet);
  }

  /** Resolves when the last packet is stored or no more are wanted. */
  async finish(): Promise<void> {
    await this.ended;
    const { failure } = this;
    // The handler has run, and a retry would be refused in the same way.
    if (failure) throw new UnrecoverableError(`Redis refused the reply: ${failure.message}`);
  }

  end(failure?: Error): void {
    if (!this.isOver) this.failure = failure;
    this.isOver = true;
    this.nextCheck.clear();
    this.grace.clear();
    this.onClaimed?.(NO);
    this.onEnd();
  }

  private take(verb: StepArguments[0], number: string | number, packet: string = ''): void {
    const answered = (answer: number): void => {
      if (verb === 'claim') this.onClaimed!(answer);
      if (verb === 'last' || this.isOver) this.end();
      else if (answer === YES) this.nextCheck.fireWithin(CHECK_INTERVAL);
      else if (verb !== 'claim') this.abandon();
    };
    const args: StepArguments = [verb, this.requestId, this.run, number, packet];
    this.replier.add(this.client, { args, run: this, answered });
  }

  private abort(reason: unknown): void {
    (this.controller ??= new AbortController()).abort(reason);
  }

  /**
   * A stream of replies stops at once. Until its first value, an Observable may be a plain handler
   * inside interceptors, where unsubscribing would not stop the handler but would cut them short.
   */
  private abandon(): void {
    this.abort(new Error('The caller no longer waits for this reply'));
    if (this.isHandlerBusy) this.grace.fireWithin(this.gracePeriod);
    else this.end();
  }

  /** This worker has lost the request. The next runs it again, unless part of the reply is out. */
  private interrupt(): void {
    this.abort(this.message.signal.reason);
    if (this.pushed > 0 && !this.isOver)
      this.replier.run(this.client, [['leave', this.requestId, this.run, 0, '']]).catch(() => {});
    this.end();
  }
}
