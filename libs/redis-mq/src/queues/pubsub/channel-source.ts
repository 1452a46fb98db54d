import { randomBytes } from 'node:crypto';
import {
  AT_MOST_ONCE,
  type Delivery,
  type Guarantees,
  type Source,
  type SourceListener,
} from '../../engine/consumer/source.js';
import type { Subscription } from '../../engine/consumer/subscription.js';
import { within } from '../../support/clock.js';
import { ConfigurationError } from '../../message/errors.js';
import type { EventBus } from '../../message/events.js';
import { Fifo } from '../../support/fifo.js';
import { sizeOf } from '../../message/message.js';
import { nextTick } from '../../support/real-time.js';
import { isTransient } from '../../redis/errors.js';
import { type ChannelHandlerOptions, patternMode } from './channel-options.js';
import type { Subscriber, Topic } from './subscriber.js';

const DEFAULT_BUFFER = { messages: 100_000, bytes: 64 * 1024 * 1024 };

/** Channel messages have no id, so each gets one that no other process or run can give. */
const ID_PREFIX = `${randomBytes(8).toString('hex')}-`;
let lastId = 0;

/** Buffers one handler's share of a channel or pattern. Redis pushes; it cannot be told to wait. */
export class ChannelSource implements Source {
  readonly guarantees: Guarantees = AT_MOST_ONCE;
  readonly scope: string;
  private readonly buffer = new Fifo<Delivery>();
  private readonly limit: typeof DEFAULT_BUFFER;
  private readonly pattern: string | undefined;
  private bytes = 0;
  private dropped = 0;
  private isAccepting = true;
  private listener: SourceListener | undefined;
  private opening: Promise<Topic> | undefined;
  private topic: Topic | undefined;

  constructor(
    private readonly subscription: Subscription<ChannelHandlerOptions>,
    private readonly subscriber: Pick<Subscriber, 'add' | 'remove' | 'isSharded'>,
    private readonly events: EventBus,
  ) {
    const { mode, identity } = subscription;
    this.scope = identity.handler;
    this.pattern = mode === patternMode ? identity.source : undefined;
    if (this.pattern && subscriber.isSharded) {
      throw new ConfigurationError(
        `${identity.handler}: no pattern hears sharded channels. Name the channels, or unset "shardedPubSub".`,
      );
    }
    this.limit = { ...DEFAULT_BUFFER, ...subscription.settings.buffer };
  }

  get ready(): boolean {
    return this.buffer.length > 0;
  }

  get fault(): Error | undefined {
    return this.topic?.fault;
  }

  async open(listener: SourceListener): Promise<void> {
    const { identity } = this.subscription;
    this.listener = listener;
    this.opening = this.subscriber.add(identity.source, this.pattern !== undefined, this.receive);
    this.topic = await this.opening;
    if (this.fault && !isTransient(this.fault)) {
      throw new ConfigurationError(
        `${identity.handler}: Redis refused to subscribe to "${identity.source}": ${this.fault.message}`,
      );
    }
  }

  fetch(count: number): Promise<Delivery[]> {
    const deliveries = this.buffer.take(count);
    for (const { content } of deliveries) this.bytes -= sizeOf(content);
    return Promise.resolve(deliveries);
  }

  drainBuffer(): Delivery[] {
    this.isAccepting = false;
    return this.buffer.take();
  }

  async close(limit: number): Promise<void> {
    this.isAccepting = false;
    this.reportDrops();
    const leaving = this.opening?.then((topic) => this.subscriber.remove(topic, this.receive));
    if (leaving) await within(limit, leaving);
  }

  private readonly receive = (
    channel: string,
    content: Buffer,
    id = ID_PREFIX + ++lastId,
  ): void => {
    if (!this.isAccepting) return;
    const { buffer, limit } = this;
    if (
      buffer.length >= limit.messages ||
      (buffer.length > 0 && this.bytes + content.length > limit.bytes)
    ) {
      if (this.dropped++ === 0) nextTick(() => this.reportDrops());
      return;
    }
    this.bytes += content.length;
    buffer.push({ id, token: id, source: channel, pattern: this.pattern, content, attempt: 1 });
    if (buffer.length === 1) this.listener?.changed();
  };

  private reportDrops(): void {
    const count = this.dropped;
    this.dropped = 0;
    if (count > 0)
      this.events.emit({
        type: 'dropped',
        ...this.subscription.identity,
        reason: 'overflow',
        count,
      });
  }
}
