import { Consumer, type HandlerStatus } from '../consumer/consumer.js';
import type { Environment, Handler } from '../consumer/environment.js';
import type { ConsumerHost } from '../consumer/observe.js';
import type { Subscription } from '../consumer/subscription.js';
import { Trials } from '../consumer/trials.js';
import { type Clock, within } from '../message/clock.js';
import type { EventBus } from '../message/events.js';
import { Instrumentation } from '../message/instrumentation.js';
import { monotonicTime } from '../message/real-time.js';
import { Sender } from '../producer/sender.js';
import type { Broker } from './broker.js';
import type { BrokerSettings } from './settings.js';

/** Kept back from the shutdown timeout for each step after the drain, to get the last sends out. */
const LAST_WORDS = { most: 100, share: 1 / 20 };

/** The library at run time, with no Nest in it: a broker, its sender and its consumers. */
export class Runtime implements Environment, ConsumerHost {
  readonly instrumentation: Instrumentation = new Instrumentation();
  readonly trials: Trials = new Trials();
  readonly clock: Clock;
  readonly maxMessageSize: number;
  readonly sendTimeout: number;
  readonly sender: Sender;
  private readonly consumers = new Map<Consumer, (() => void) | undefined>();
  private deadline: number | undefined;

  constructor(
    readonly broker: Broker,
    readonly events: EventBus,
    private readonly settings: BrokerSettings,
  ) {
    this.clock = broker.clock;
    this.maxMessageSize = settings.maxMessageSize;
    this.sendTimeout = settings.sendTimeout;
    this.sender = new Sender(broker, this);
  }

  get handlers(): HandlerStatus[] {
    return [...this.consumers.keys()].map((consumer) => consumer.status);
  }

  /** The caller opens and starts the consumer; `drain` stops it. */
  add(subscription: Subscription, handler: Handler, onStop?: () => void): Consumer {
    if (this.deadline !== undefined) throw new Error('The application is shutting down.');
    const { rateLimit } = subscription.settings;
    const limiter = rateLimit && this.broker.rateLimiter(subscription, rateLimit);
    const consumer = new Consumer(
      subscription,
      handler,
      this.broker.sources(subscription),
      limiter,
      this,
    );
    this.consumers.set(consumer, onStop);
    return consumer;
  }

  async remove(consumer: Consumer): Promise<void> {
    await consumer.stop(this.settings.shutdownTimeout);
    this.consumers.delete(consumer);
  }

  /** Stops every consumer. Sends still work. */
  async drain(): Promise<void> {
    const limit = this.timeLeft();
    await Promise.all(
      [...this.consumers].map(async ([consumer, onStop]) => {
        await consumer.stop(limit);
        onStop?.();
      }),
    );
  }

  /** Drains, if that is still to do, and closes the broker, all within the one shutdown timeout. */
  async close(): Promise<void> {
    await this.drain();
    await within(this.timeLeft(), this.sender.longSends.flush());
    await this.broker.close(this.timeLeft());
  }

  private timeLeft(): number {
    const { shutdownTimeout } = this.settings;
    const lastWords = Math.min(LAST_WORDS.most, shutdownTimeout * LAST_WORDS.share);
    this.deadline ??= monotonicTime() + shutdownTimeout - 2 * lastWords;
    return Math.max(this.deadline - monotonicTime(), lastWords);
  }
}
