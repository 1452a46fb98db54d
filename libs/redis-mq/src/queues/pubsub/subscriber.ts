import { SubscriberConnection, type Verb } from '../../redis/subscriber-connection.js';
import { Mutex } from '../../support/mutex.js';
import { toError } from '../../message/errors.js';
import type { EventBus } from '../../message/events.js';
import type { Connections } from '../../redis/connections.js';
import { isTransient, ConnectionError } from '../../redis/errors.js';
import { escapeGlob } from '../../redis/keys.js';
import { retryDelay, RetryLoop } from '../../support/retry-loop.js';

/** Takes a message with its actual channel, less the prefix, and its id if it has one. */
export type Receiver = (channel: string, data: Buffer, id?: string) => void;

/** One subscription in Redis, shared by all who want it. */
export interface Topic {
  readonly verb: Verb;
  /** As Redis knows it. */
  readonly name: string;
  /** As the user wrote it. */
  readonly label: string;
  readonly receivers: Set<Receiver>;
  /** Set while the subscription is live. */
  connection?: SubscriberConnection;
  /** Why it is not live, once it has failed or been cut. */
  fault?: Error;
}

/** Keeps Redis's subscriptions equal to the wanted ones, on one connection, or one per shard. */
export class Subscriber {
  private readonly topics: Record<Verb, Map<string, Topic>> = {
    subscribe: new Map(),
    psubscribe: new Map(),
    ssubscribe: new Map(),
  };
  private readonly byPlace = new Map<string, SubscriberConnection>();
  private readonly mutex = new Mutex();
  private readonly restorer = new RetryLoop(() => this.mutex.run(() => this.restore()));
  private isClosed = false;

  constructor(
    private readonly connections: Connections,
    readonly isSharded: boolean,
    private readonly events: EventBus,
  ) {}

  /** Resolves when the subscription is live or has failed; then its `fault` says why. */
  async add(label: string, isPattern: boolean, receiver: Receiver): Promise<Topic> {
    const prefix = this.connections.channelPrefix;
    const verb = isPattern ? 'psubscribe' : this.isSharded ? 'ssubscribe' : 'subscribe';
    const name = (isPattern ? escapeGlob(prefix) : prefix) + label;
    const topic = this.topics[verb].get(name) ?? { verb, name, label, receivers: new Set() };
    this.topics[verb].set(name, topic);
    topic.receivers.add(receiver);
    await this.mutex.run(() =>
      topic.fault ? this.restore().catch(() => {}) : this.subscribe(topic),
    );
    if (topic.fault) this.restorer.run();
    return topic;
  }

  remove(topic: Topic, receiver: Receiver): Promise<void> {
    topic.receivers.delete(receiver);
    return this.mutex.run(async () => {
      const { verb, name, connection, receivers } = topic;
      if (receivers.size > 0 || this.topics[verb].get(name) !== topic) return;
      this.topics[verb].delete(name);
      await connection?.unsubscribe(verb, name);
    });
  }

  close(): void {
    this.isClosed = true;
    this.restorer.close();
    for (const connection of this.byPlace.values()) connection.close();
  }

  private allTopics(): Topic[] {
    return Object.values(this.topics).flatMap((topics) => [...topics.values()]);
  }

  private topicsOn(connection: SubscriberConnection): Topic[] {
    return this.allTopics().filter((topic) => topic.connection === connection);
  }

  private async restore(): Promise<void> {
    const missing = this.allTopics().filter((topic) => !topic.connection);
    for (const topic of missing) await this.subscribe(topic);
    const subscriptions = missing.filter((topic) => topic.connection).map((topic) => topic.label);
    if (subscriptions.length > 0) this.events.emit({ type: 'gap', subscriptions });
    if (subscriptions.length < missing.length)
      throw new Error('Some subscriptions are still missing');
  }

  private async subscribe(topic: Topic): Promise<void> {
    if (topic.connection || this.isClosed) return;
    try {
      const connection = await this.connectionFor(topic);
      await connection.subscribe(topic.verb, topic.name);
      topic.connection = connection;
      topic.fault = undefined;
    } catch (error) {
      const isRepeat = topic.fault !== undefined;
      topic.fault = toError(error);
      if (isTransient(error)) this.connections.main.refreshTopology();
      // The first failure is the caller's to report.
      if (isRepeat) this.connections.reportFault(`Subscribing to "${topic.label}"`, topic.fault);
    }
  }

  private async connectionFor({ verb, name }: Topic): Promise<SubscriberConnection> {
    const place = verb === 'ssubscribe' ? `shard ${this.connections.main.addressOf(name)}` : 'any';
    const existing = this.byPlace.get(place);
    if (existing) return existing;

    const prefixLength = this.connections.channelPrefix.length;
    const connection: SubscriberConnection = new SubscriberConnection(
      await this.connections.openForSubscribing(name, { failoverDetector: true }),
      {
        message: (verb, name, channel, data) => {
          const receivers = this.topics[verb].get(name)?.receivers ?? [];
          for (const receive of receivers) receive(channel.slice(prefixLength), data);
        },
        interrupted: () => {
          const subscriptions = this.topicsOn(connection).map((topic) => topic.label);
          this.events.emit({ type: 'gap', subscriptions });
        },
        ended: () => {
          this.byPlace.delete(place);
          for (const topic of this.topicsOn(connection)) {
            topic.connection = undefined;
            topic.fault = new ConnectionError('The subscriber connection was lost', true);
          }
          this.restorer.runWithin(retryDelay(0));
        },
      },
    );
    this.byPlace.set(place, connection);
    if (this.isClosed) connection.close();
    return connection;
  }
}
