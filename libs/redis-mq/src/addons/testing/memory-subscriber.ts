import type { Clock } from '../../support/clock.js';
import type { Receiver, Topic } from '../../queues/pubsub/subscriber.js';
import { matchesGlob } from './glob.js';

/** The subscriptions of one app: one for each channel or pattern, however many want it. */
export class MemorySubscriber {
  private readonly topics = new Map<string, Topic>();

  constructor(
    private readonly clock: Clock,
    readonly isSharded: boolean,
  ) {}

  add(name: string, isPattern: boolean, receiver: Receiver): Promise<Topic> {
    const verb = isPattern ? 'psubscribe' : 'subscribe';
    const key = `${verb} ${name}`;
    const topic = this.topics.get(key) ?? { verb, name, label: name, receivers: new Set() };
    this.topics.set(key, topic);
    topic.receivers.add(receiver);
    return Promise.resolve(topic);
  }

  remove({ verb, name, receivers }: Topic, receiver: Receiver): Promise<void> {
    if (receivers.delete(receiver) && receivers.size === 0) this.topics.delete(`${verb} ${name}`);
    return Promise.resolve();
  }

  /** Passes a message on to those subscribed now, and gives how many subscriptions it matched. */
  receive(channel: string, content: Buffer, id: string): number {
    const topics = [...this.topics.values()].filter(({ verb, name }) =>
      verb === 'psubscribe' ? matchesGlob(name, channel) : name === channel,
    );
    for (const receive of topics.flatMap((topic) => [...topic.receivers])) {
      this.clock.after(0, () => receive(channel, Buffer.from(content), id));
    }
    return topics.length;
  }
}
