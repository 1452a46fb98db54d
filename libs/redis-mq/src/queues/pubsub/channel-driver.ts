import type { Source } from '../../engine/consumer/source.js';
import type { Subscription } from '../../engine/consumer/subscription.js';
import type { Driver, Services } from '../../engine/driver.js';
import type { BatchWriter } from '../../engine/producer/send-buffer.js';
import { SendError } from '../../message/errors.js';
import type { Bytes } from '../../message/message.js';
import { mayHaveRun } from '../../redis/errors.js';
import { reasonOf } from '../../support/reason.js';
import { ChannelSource } from './channel-source.js';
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
    return {
      // A batch whose reply is lost is not repeated: channels promise at most once.
      isRepeatable: false,
      write: async (batch) => {
        // A Cluster keeps order only among messages that enter at one node.
        const node = sendConnection.nodeOf(channel);
        const { stream } = node;
        stream?.cork();
        const counts = batch.map(({ message }) => {
          const args = [channel, message.content as Bytes];
          return this.isSharded
            ? sendConnection.call<number>('spublish', args)
            : sendConnection.call<number>('publish', args, node);
        });
        stream?.uncork();
        const results = await Promise.allSettled(counts);
        // If all were refused, as while Redis loads, the batch may be tried again.
        if (results.every(({ status }) => status === 'rejected')) await counts[0];
        return results.map((result) =>
          result.status === 'fulfilled'
            ? String(result.value)
            : new SendError(
                `Sending to "${name}" failed: ${reasonOf(result.reason)}.`,
                mayHaveRun(result.reason),
              ),
        );
      },
    };
  }

  sources(subscription: Subscription): Source[] {
    return [new ChannelSource(subscription, this.subscriber, this.services.events)];
  }
}
