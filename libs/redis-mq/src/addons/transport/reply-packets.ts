import { AsyncResource } from 'node:async_hooks';
import type { WritePacket } from '@nestjs/microservices';
import type { Observable, Subscription } from 'rxjs';
import { Fifo } from '../../support/fifo.js';
import { endOfTick } from '../../support/real-time.js';

/**
 * Gives `respond` the packets that Nest's `Server.send` would, one at a time. That one stalls under
 * fake timers, and runs in the async context of whoever emitted the value.
 */
export function sendPackets(
  values: Observable<unknown>,
  respond: (packet: WritePacket) => Promise<void>,
): Subscription {
  const queue = new Fifo<WritePacket>();
  let last: WritePacket | undefined;
  let isSending = false;
  const context = new AsyncResource('RedisMqReply');
  const send = async (): Promise<void> => {
    isSending = true;
    await endOfTick();
    for (let packet; (packet = queue.shift());) await respond(packet);
    isSending = false;
  };
  const add = (packet: WritePacket): void => {
    queue.push((last = packet));
    if (!isSending) void context.runInAsyncScope(send);
  };
  return values.subscribe({
    next: (response) => add({ response }),
    error: (err: unknown) => add({ err, isDisposed: true }),
    complete() {
      if (queue.length > 0) last!.isDisposed = true;
      else add({ isDisposed: true });
    },
  });
}
