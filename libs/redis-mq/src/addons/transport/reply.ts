import { randomBytes } from 'node:crypto';
import { Timer } from '../../support/clock.js';
import type { MessageContext } from '../../message/context.js';
import { PostponeError, toError, UnrecoverableError } from '../../message/errors.js';
import { Batcher } from '../../support/batcher.js';
import { RetryLoop } from '../../support/retry-loop.js';
import type { Connections } from '../../redis/connections.js';
import { isTransient } from '../../redis/errors.js';
import type { Argument } from '../../redis/shared-connection.js';
import type { Script } from '../../redis/script.js';
import { INTERRUPTED, HEADERS, InboxKeys } from './inbox-layout.js';
import * as lua from './lua.generated.js';

/** How often a run with nothing to send asks whether its caller still waits. */
const WATCH_INTERVAL = 1_000;
/** How soon to look again for a client that is dead or reconnecting. */
const ABSENCE_DELAY = 250;
const BATCH = { items: 500, bytes: 4 * 1024 * 1024 };

/** Writes the reply of one run of a request to the caller's inbox: in order, each packet once. */
export class Reply {
  readonly requestId: string;
  /** Resolves when `finish` settles, and never rejects. */
  readonly ended: Promise<void>;
  /** The handler has been called, and has given nothing yet. */
  isHandlerBusy: boolean = false;
  private readonly keys: InboxKeys;
  private readonly run = randomBytes(8).toString('hex');
  private readonly controller = new AbortController();
  /** An empty batch only asks whether the caller still waits. */
  private readonly batcher = new Batcher<string>({
    limit: () => BATCH,
    sizeOf: (packet) => packet.length,
    send: (packets) => this.send(packets),
  });
  private readonly grace = new Timer(() => this.end());
  private onEnd!: () => void;
  private failure: Error | undefined;
  private sent = 0;
  private hasLastPacket = false;
  private isOver = false;

  /** @param gracePeriod How long a handler whose caller has left may take for its first value. */
  constructor(
    connections: Connections,
    private readonly message: MessageContext,
    private readonly gracePeriod: number,
  ) {
    this.requestId = message.headers[HEADERS.request]!;
    this.keys = new InboxKeys(connections, message.headers[HEADERS.client]!);
    this.ended = new Promise((resolve) => (this.onEnd = resolve));
    message.signal.addEventListener('abort', () => this.interrupt());
  }

  /** Aborts with the message's own signal, and when the caller gives up. */
  get signal(): AbortSignal {
    return this.controller.signal;
  }

  /** Whether to run the handler: the caller still waits, and no other service is answering. */
  async claim(group: string): Promise<boolean> {
    const claim = async (): Promise<unknown> => this.isOver || this.call(lua.claim, [group]);
    const answer = String(await RetryLoop.until(claim, isTransient));
    if (answer === 'absent') throw new PostponeError(ABSENCE_DELAY);
    if (answer !== 'run' || this.isOver) return false;
    this.batcher.loop.runWithin(WATCH_INTERVAL);
    return true;
  }

  push(packet: string, isLast: boolean): void {
    if (this.signal.aborted) this.end();
    if (this.isOver || this.hasLastPacket) return;
    this.hasLastPacket = isLast;
    this.batcher.add(packet);
  }

  /** Resolves when the last packet is stored or no more are wanted. */
  async finish(): Promise<void> {
    await this.ended;
    const { failure } = this;
    // The handler has run, and a retry would be refused in the same way.
    if (failure) throw new UnrecoverableError(`Redis refused the reply: ${failure.message}`);
  }

  /** Throws a transient error, so that the batcher retries while this worker holds the request. */
  private async send(packets: string[]): Promise<void> {
    const isLast = this.hasLastPacket && this.batcher.waiting.length === 0;
    try {
      const isAwaited = await this.call(lua.reply, [this.sent, Number(isLast), ...packets]);
      this.sent += packets.length;
      if (isLast) this.end();
      else if (isAwaited) this.batcher.loop.runWithin(WATCH_INTERVAL);
      else this.abandon();
    } catch (error) {
      if (isTransient(error)) throw error;
      this.end(toError(error));
    }
  }

  /**
   * A stream of replies stops at once. Until its first value, an Observable may be a plain handler
   * inside interceptors, where unsubscribing would not stop the handler but would cut them short.
   */
  private abandon(): void {
    this.controller.abort(new Error('The caller no longer waits for this reply'));
    if (!this.isHandlerBusy) this.end();
    else if (!this.isOver) this.grace.fireWithin(this.gracePeriod);
  }

  /** This worker has lost the request. The next runs it again, unless part of the reply is out. */
  private interrupt(): void {
    this.controller.abort(this.message.signal.reason);
    const written = this.sent + (this.batcher.batch?.length ?? 0);
    if (written > 0 && !this.isOver) {
      this.call(lua.reply, [written, 1, INTERRUPTED]).catch(() => {});
    }
    this.end();
  }

  private end(failure?: Error): void {
    if (!this.isOver) this.failure = failure;
    this.isOver = true;
    this.batcher.loop.close();
    this.grace.clear();
    this.onEnd();
  }

  private call(script: Script, args: Argument[]): Promise<unknown> {
    return this.keys.run(script, [this.requestId, this.run, ...args]);
  }
}
