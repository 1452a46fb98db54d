import type { Observable } from 'rxjs';
import { type ConsumerHost, observe, type ObservedMessage } from '../../engine/consumer/observe.js';
import type { QueueRef } from '../../message/contract.js';
import { type ChannelHandlerOptions, channelMode, patternMode } from './channel-options.js';

/** Options of a run-time subscription. */
export interface SubscribeOptions extends Pick<ChannelHandlerOptions, 'codec'> {
  /** Called once Redis has confirmed the subscription, or has proved unreachable for now. */
  onReady?: () => void;
}

/**
 * Subscribes at run time. Redis holds one subscription per channel or pattern for as long as any
 * observer or handler wants it. The Observables complete when the app shuts down.
 */
export class ChannelSubscriber {
  constructor(private readonly host: ConsumerHost) {}

  /** The messages of one channel, whose name is taken literally. */
  channel<Payload = unknown>(
    channel: QueueRef<'channel', unknown, Payload>,
    { onReady, ...options }: SubscribeOptions = {},
  ): Observable<ObservedMessage<Payload>> {
    const name = 'ChannelSubscriber.channel';
    return observe(this.host, { name, mode: channelMode, source: channel, options }, onReady);
  }

  /** The messages of every channel that matches a Redis glob. */
  pattern<Payload = unknown>(
    glob: string,
    { onReady, ...options }: SubscribeOptions = {},
  ): Observable<ObservedMessage<Payload>> {
    const name = 'ChannelSubscriber.pattern';
    return observe(this.host, { name, mode: patternMode, source: glob, options }, onReady);
  }
}
