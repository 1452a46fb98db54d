import { AsyncResource } from 'node:async_hooks';
import { Observable } from 'rxjs';
import { systemClock } from '../../support/clock.js';
import { monotonicTime } from '../../support/real-time.js';
import type { Connections } from '../../redis/connections.js';
import type { StreamProducer } from '../../queues/stream/stream-producer.js';
import { RequestInterruptedError, RequestTimeoutError } from './errors.js';
import { INTERRUPTED, HEADERS } from './inbox-layout.js';
import { Inbox } from './inbox.js';
import { localRequests } from './local-requests.js';

/** A healthy Redis needs far less, and an unreachable one must not hold up a shutdown. */
const CLEAN_UP_LIMIT = 1_000;

/** Sends a client's requests, and deletes each when its caller is done with it. */
export class Requester {
  private inbox: Inbox | undefined;

  constructor(
    private readonly connections: Connections,
    private readonly streams: StreamProducer,
    private readonly timeout: number,
  ) {}

  /** The replies as stored. It never completes, since only a deserializer knows the last one. */
  request(pattern: string, id: string, packet: unknown): Observable<Buffer> {
    const { timeout } = this;
    const inbox = (this.inbox ??= new Inbox(this.connections));
    const headers = { [HEADERS.client]: inbox.id, [HEADERS.request]: id };

    return new Observable((caller) => {
      // One inbox serves every caller, and each must hear of its request in its own async context.
      const context = new AsyncResource('RedisMqRequest');
      const failed = (error: Error): void => context.runInAsyncScope(() => caller.error(error));
      const cancelTimeout = this.startTimeout(pattern, failed);
      caller.add(cancelTimeout);
      caller.add(localRequests.add(id, pattern));
      return inbox.expect(id, {
        deadline: monotonicTime() + timeout,
        failed,
        registered: () => {
          this.streams
            .add(pattern, packet, { headers })
            .then((entry) => caller.add(() => this.remove(pattern, entry)), failed);
        },
        replied(reply) {
          cancelTimeout();
          if (reply.length > INTERRUPTED.length)
            return context.runInAsyncScope(() => caller.next(reply));
          failed(new RequestInterruptedError(`The service broke off its reply to "${pattern}".`));
        },
      });
    });
  }

  async close(): Promise<void> {
    await this.inbox?.close(CLEAN_UP_LIMIT);
  }

  private startTimeout(pattern: string, failed: (error: Error) => void): () => void {
    if (this.timeout === Infinity) return () => {};
    return systemClock.after(this.timeout, () => {
      const { main } = this.connections;
      const cause = main.isUp
        ? 'Its service is down or busy, or none has this pattern'
        : main.unreachable().message;
      failed(new RequestTimeoutError(`No reply to "${pattern}" in ${this.timeout} ms. ${cause}.`));
    });
  }

  /** Keeps requests from piling up for a service that is down. One left behind is never run. */
  private remove(pattern: string, entry: string): void {
    this.connections.main.call('xdel', [this.connections.key(pattern), entry]).catch(() => {});
  }
}
