import type { Observable } from 'rxjs';
import { type ConsumerHost, observe, type ObservedMessage } from '../../engine/consumer/observe.js';
import type { CodecOption } from '../../message/codec.js';
import { type QueueRef, toContract } from '../../message/contract.js';
import { observerMode } from './stream-options.js';
import type { StreamPosition } from './terms.js';

/** Options of `StreamReader.observe`. */
export interface ObserveStreamOptions {
  /** Default: `'latest'`. */
  from?: StreamPosition;
  codec?: CodecOption;
  /** Called once the starting point is fixed, so that no later entry can be missed. */
  onReady?: () => void;
}

/** Reads streams at run time, with no group and no effect on any. */
export class StreamReader {
  constructor(private readonly host: ConsumerHost) {}

  /**
   * Emits the entries from `from` on, and then new ones as they come, in order and with no gap.
   * Each subscription reads by itself. It completes when the app shuts down.
   */
  observe<Payload = unknown>(
    stream: QueueRef<'stream', unknown, Payload>,
    { onReady, ...options }: ObserveStreamOptions = {},
  ): Observable<ObservedMessage<Payload>> {
    const source = toContract('stream', stream);
    const name = 'StreamReader.observe';
    return observe(this.host, { name, mode: observerMode, source, options }, onReady);
  }
}
