import { randomBytes } from 'node:crypto';
import { Alarm } from '../message/clock.js';
import type { MessageContext } from '../message/context.js';
import { PostponeError, toError, UnrecoverableError } from '../message/errors.js';
import { Fifo } from '../message/fifo.js';
import { sleep } from '../message/real-time.js';
import type { Connections } from '../redis/connections.js';
import { isPassing, retryDelay } from '../redis/faults.js';
import type { Argument } from '../redis/link.js';
import type { Script } from '../redis/script.js';
import { BROKEN_OFF, HEADERS, inboxKeys, type InboxKeys, inboxScripts } from './inbox-layout.js';

/** How often a quiet run asks whether its caller still waits. */
const WATCH_INTERVAL = 1_000;
/** How soon to look again for a client that is dead or reconnecting. */
const ABSENCE_DELAY = 250;
const BATCH = { packets: 500, characters: 4 * 1024 * 1024 };

/** The way back to the caller, for one run of one request. Packets arrive in order, and once. */
export class Reply {
  readonly requestId: string;
  /** Resolves when `finish` settles, and never rejects. */
  readonly ended: Promise<void>;
  /** The handler has been called, and has given nothing yet. */
  isHandlerBusy: boolean = false;
  private readonly keys: InboxKeys;
  private readonly run = randomBytes(8).toString('hex');
  private readonly controller = new AbortController();
  private readonly queue = new Fifo<string>();
  private readonly watch = new Alarm(() => void this.flush());
  private readonly grace = new Alarm(() => this.end());
  private onEnd!: () => void;
  private failure: Error | undefined;
  private sent = 0;
  private hasLast = false;
  private isFlushing = false;
  private isOver = false;

  /** @param gracePeriod How long a handler whose caller has left may take for its first value. */
  constructor(
    private readonly connections: Connections,
    private readonly message: MessageContext,
    private readonly gracePeriod: number,
  ) {
    this.requestId = message.headers[HEADERS.request]!;
    this.keys = inboxKeys(connections, message.headers[HEADERS.client]!);
    this.ended = new Promise((resolve) => (this.onEnd = resolve));
    message.signal.addEventListener('abort', () => this.breakOff());
  }

  /** Aborts with the message's own signal, and when the caller gives up. */
  get signal(): AbortSignal {
    return this.controller.signal;
  }

  /** Whether to run the handler: the caller still waits, and no other service is answering. */
  async claim(group: string): Promise<boolean> {
    const verdict = String(await this.persist(inboxScripts.claim, [group]));
    if (verdict === 'absent') throw new PostponeError(ABSENCE_DELAY);
    if (verdict !== 'run' || this.isOver) return false;
    this.watch.ringWithin(WATCH_INTERVAL);
    return true;
  }

  push(packet: string, isLast: boolean): void {
    if (this.signal.aborted) this.end();
    if (this.isOver || this.hasLast) return;
    this.hasLast = isLast;
    this.queue.push(packet);
    void this.flush();
  }

  /** Resolves when the last packet is stored or no more are wanted. */
  async finish(): Promise<void> {
    await this.ended;
    const { failure } = this;
    // The handler has run, and would only run again to the same end.
    if (failure) throw new UnrecoverableError(`Redis refused the reply: ${failure.message}`);
  }

  private async flush(): Promise<void> {
    if (this.isFlushing) return;
    this.isFlushing = true;
    try {
      do await this.sendBatch();
      while (this.queue.length > 0 && !this.isOver);
      if (!this.isOver && !this.signal.aborted) this.watch.ringWithin(WATCH_INTERVAL);
    } catch (error) {
      this.end(toError(error));
    }
    this.isFlushing = false;
  }

  private async sendBatch(): Promise<void> {
    const packets: string[] = [];
    for (let size = 0; packets.length < BATCH.packets && size < BATCH.characters;) {
      const packet = this.queue.shift();
      if (packet === undefined) break;
      packets.push(packet);
      size += packet.length;
    }
    const isLast = this.hasLast && this.queue.length === 0;
    const args = [this.sent, Number(isLast), ...packets];
    this.sent += packets.length;
    const isAwaited = await this.persist(inboxScripts.reply, args);
    if (isLast) this.end();
    else if (!isAwaited) this.abandon();
  }

  /**
   * A stream of replies stops at once. Until its first value, an Observable may be a plain handler
   * inside interceptors, which unsubscribing would not stop, only rob of their second half.
   */
  private abandon(): void {
    this.controller.abort(new Error('The caller no longer waits for this reply'));
    if (!this.isHandlerBusy) this.end();
    else if (!this.isOver) this.grace.ringWithin(this.gracePeriod);
  }

  /** This worker has lost the request. The next runs it again, unless part of the reply is out. */
  private breakOff(): void {
    this.controller.abort(this.message.signal.reason);
    if (this.sent > 0 && !this.isOver) {
      this.call(inboxScripts.reply, [this.sent, 1, BROKEN_OFF]).catch(() => {});
    }
    this.end();
  }

  private end(failure?: Error): void {
    if (!this.isOver) this.failure = failure;
    this.isOver = true;
    this.watch.clear();
    this.grace.clear();
    this.onEnd();
  }

  /** Outlasts an outage, for as long as this worker has the request. */
  private async persist(script: Script, args: Argument[]): Promise<unknown> {
    for (let failures = 0; !this.isOver; failures++) {
      try {
        return await this.call(script, args);
      } catch (error) {
        if (!isPassing(error)) throw error;
        await sleep(retryDelay(failures), { keepsAlive: false });
      }
    }
    return undefined;
  }

  private call(script: Script, args: Argument[]): Promise<unknown> {
    return this.connections.main.run(script, this.keys, [this.requestId, this.run, ...args]);
  }
}
