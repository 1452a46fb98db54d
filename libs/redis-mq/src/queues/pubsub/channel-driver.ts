import type { Source } from '../../engine/consumer/source.js';
import type { Subscription } from '../../engine/consumer/subscription.js';
import type { Driver, Services } from '../../engine/driver.js';
import type { BatchWriter } from '../../engine/producer/send-buffer.js';
import type { Bytes } from '../../message/message.js';
import { Script } from '../../redis/script.js';
import { ChannelSource } from './channel-source.js';
import { publish } from './lua.generated.js';
import { Subscriber } from './subscriber.js';

/** Channels and patterns, which store nothing. */
export class ChannelDriver implements Driver {
  readonly subscriber: Subscriber;

  constructor(
    private readonly services: Services,
    private readonly isSharded: boolean,
  ) {
    this.subscriber = new Subscriber(services.connections, isSharded, services.events);
  }

  writer(name: string): BatchWriter {
    const { sendConnection, connections } = this.services;
    const channel = connections.channelPrefix + name;
    const script = Script.of(publish);
    return {
      // A batch whose reply is lost is not repeated: channels promise at most once.
      isRepeatable: false,
      write: async (batch) => {
        const args = [channel, ...batch.map(({ message }) => message.content as Bytes)];
        // A Cluster keeps order only among messages that enter at one node.
        const counts = await (this.isSharded
          ? sendConnection.run<number[]>(script, [channel], ['SPUBLISH', ...args])
          : sendConnection.run<number[]>(
              script,
              [],
              ['PUBLISH', ...args],
              sendConnection.nodeOf(channel),
            ));
        return counts.map(String);
      },
    };
  }

  sources(subscription: Subscription): Source[] {
    return [new ChannelSource(subscription, this.subscriber, this.services.events)];
  }
}
