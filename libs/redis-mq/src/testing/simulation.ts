import type { Runtime } from '../broker/runtime.js';
import type { Delivery } from '../consumer/source.js';
import { ConfigurationError } from '../message/errors.js';
import type { HandlerIdentity, RedisMqEvent } from '../message/events.js';
import type { Content } from '../message/message.js';
import { clearTimeout, nextTurn, setTimeout, sleep } from '../message/real-time.js';
import type { Witness } from './memory-broker.js';
import type { Receipt } from './memory-store.js';
import type { MessageOutcome } from './messages.js';
import type { MovableClock } from './movable-clock.js';

/** Watches the apps of one kit: what they send, what becomes of it, and when they are at rest. */
export class Simulation implements Witness {
  receipts: Receipt[] = [];
  private readonly runtimes: Runtime[] = [];
  /** The outcomes so far of each message that a test follows. */
  private readonly trails = new Map<Content, MessageOutcome[]>();
  /** Messages whose event is about to come, in order. A scheduled id can repeat. */
  private readonly unreported: { key: string; content: Content }[] = [];
  private eventCount = 0;

  /** @param timeout Real milliseconds that one wait for rest may take. */
  constructor(
    private readonly clock: MovableClock,
    private readonly timeout: number,
  ) {}

  /** The app that joined last. */
  get runtime(): Runtime {
    const runtime = this.runtimes.at(-1);
    if (runtime) return runtime;
    throw new ConfigurationError(
      'No app uses this kit. Import its forRoot(), or override() an app that imports RedisMqModule.',
    );
  }

  join(runtime: Runtime): void {
    this.runtimes.push(runtime);
    runtime.events.listen((event) => this.record(event));
  }

  sent(receipt: Receipt): void {
    this.receipts.push(receipt);
  }

  ended(handler: HandlerIdentity, { id, content }: Delivery, type: MessageOutcome['type']): void {
    this.unreported.push({ key: eventKey(handler, id, type), content });
  }

  /** Waits for rest, and gives what became of the message with this content meanwhile. */
  async follow(content: Content): Promise<MessageOutcome[]> {
    const outcomes: MessageOutcome[] = [];
    this.trails.set(content, outcomes);
    await this.rest().finally(() => this.trails.delete(content));
    return outcomes;
  }

  /** Resolves after a whole turn of the event loop in which nothing happened, ran or was due. */
  async rest(waitsForHandlers: boolean = true): Promise<void> {
    let isLate = false;
    const timer = setTimeout(() => (isLate = true), this.timeout);
    try {
      while (!isLate) {
        const { eventCount } = this;
        this.clock.skip(0);
        await nextTurn();
        if (waitsForHandlers && this.running().length > 0) await sleep(1);
        else if (eventCount === this.eventCount && this.clock.nextIn > 0) return;
      }
    } finally {
      clearTimeout(timer);
    }
    const running = this.running().join(', ');
    throw new Error(
      `The queues are not idle after ${this.timeout} ms: ` +
        (running
          ? `${running} still running. To move the clock past a handler that hangs, use advance(ms, { waitForHandlers: false }).`
          : 'messages keep coming, as when a handler postpones or sends again with no delay.'),
    );
  }

  /** Moves the clock from one timer to the next, with a rest at each. */
  async advance(duration: number, waitsForHandlers: boolean): Promise<void> {
    await this.rest(waitsForHandlers);
    for (let left = duration; left > 0;) {
      const step = Math.min(this.clock.nextIn, left);
      left -= step;
      this.clock.skip(step);
      await this.rest(waitsForHandlers);
    }
  }

  private running(): string[] {
    const handlers = this.runtimes.flatMap((runtime) => runtime.handlers);
    return handlers.filter(({ running }) => running > 0).map(({ handler }) => handler);
  }

  private record(event: RedisMqEvent): void {
    this.eventCount++;
    if (!('id' in event) || event.id === undefined) return;
    const key = eventKey(event, event.id, event.type);
    const index = this.unreported.findIndex((each) => each.key === key);
    if (index < 0) return;
    const [ended] = this.unreported.splice(index, 1);
    this.trails.get(ended!.content)?.push(event);
  }
}

function eventKey({ handler, source, group }: HandlerIdentity, id: string, type: string): string {
  return JSON.stringify([handler, source, group, id, type]);
}
