import type { Subscription } from 'rxjs';
import { systemClock } from '../../support/clock.js';
import { PostponeError } from '../../message/errors.js';
import type { EventBus } from '../../message/events.js';
import type { MessageHeaders } from '../../message/message.js';
import { HEADERS } from './inbox-layout.js';
import type { InitListener } from './nest-hooks.js';
import { localRequests } from './local-requests.js';

/** An app that has not begun to initialise by now is taken never to. */
const INIT_PATIENCE = 5_000;
const POSTPONEMENT = 250;

interface Startable {
  start(): void;
}

/**
 * Holds a hybrid app's messages until its providers are initialised. Requests of this process go
 * through, since an init hook may be waiting for the reply.
 */
export class StartGate implements InitListener {
  private state: 'open' | 'expecting' | 'initialising' = 'open';
  private consumers: ReadonlyMap<string, Startable> = new Map();
  private watching: Subscription | undefined;
  private cancelTimer: (() => void) | undefined;

  constructor(private readonly events: EventBus) {}

  initExpected(): void {
    this.state = 'expecting';
  }

  initBegun(): void {
    if (this.state === 'expecting') this.state = 'initialising';
    this.cancelTimer?.();
  }

  initEnded(): void {
    this.state = 'open';
    for (const consumer of this.consumers.values()) consumer.start();
    this.clear();
  }

  /** Starts the consumer of each pattern, now or when its time comes. */
  start(consumers: ReadonlyMap<string, Startable>): void {
    this.consumers = consumers;
    if (this.state === 'open') return this.initEnded();
    this.watching = localRequests.patterns.subscribe((pattern) => consumers.get(pattern)?.start());
    if (this.state === 'initialising') return;
    this.cancelTimer = systemClock.after(INIT_PATIENCE, () => {
      const message =
        `Neither app.listen() nor app.init() came within ${INIT_PATIENCE} ms of startAllMicroservices(). ` +
        'Handlers start now, without waiting for init hooks. Call app.init() first.';
      this.events.emit({ type: 'warning', message });
      this.initEnded();
    });
  }

  /** Postpones whatever else a consumer takes that was started for a request of this process. */
  admit(headers: MessageHeaders): void {
    if (this.state === 'open' || localRequests.has(headers[HEADERS.request])) return;
    throw new PostponeError(POSTPONEMENT);
  }

  /** Forgets the consumers, and stops waiting. */
  clear(): void {
    this.consumers = new Map();
    this.watching?.unsubscribe();
    this.cancelTimer?.();
  }
}
