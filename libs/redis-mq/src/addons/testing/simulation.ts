import type { Runtime } from '../../broker/runtime.js';
import { ConfigurationError } from '../../message/errors.js';
import type { RedisMqEvent } from '../../message/events.js';
import { KINDS } from '../../message/kinds.js';
import { clearTimeout, nextImmediate, setTimeout, sleep } from '../../support/real-time.js';
import type { StoredSend } from './memory-kinds.js';
import type { MessageOutcome } from './messages.js';
import type { MovableClock } from './movable-clock.js';

/** Watches the apps of one kit: what they send, what becomes of it, and when they are idle. */
export class Simulation {
  sends: StoredSend[] = [];
  private readonly runtimes: Runtime[] = [];
  /** The outcomes so far of each message that a test follows. */
  private readonly followed = new Map<StoredSend, MessageOutcome[]>();
  private eventCount = 0;

  /** @param timeout Real milliseconds that one wait for idleness may take. */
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

  /** Waits until idle, and gives what became of a message meanwhile. */
  async follow(send: StoredSend): Promise<MessageOutcome[]> {
    const outcomes: MessageOutcome[] = [];
    this.followed.set(send, outcomes);
    await this.idle().finally(() => this.followed.delete(send));
    return outcomes;
  }

  /** Resolves after a whole tick of the event loop in which nothing happened, ran or was due. */
  async idle(waitsForHandlers: boolean = true): Promise<void> {
    let isLate = false;
    const timer = setTimeout(() => (isLate = true), this.timeout);
    try {
      // The first tick is never the quiet one, since a consumer may yield once before it starts a message.
      for (let before = -1; !isLate;) {
        this.clock.skip(0);
        await nextImmediate();
        const activity = this.eventCount + this.clock.firedCount;
        if (waitsForHandlers && this.running().length > 0) await sleep(1);
        else if (activity === before && this.clock.nextIn > 0) return;
        before = activity;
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

  /** Moves the clock from one timer to the next, and waits until idle at each. */
  async advance(duration: number, waitsForHandlers: boolean): Promise<void> {
    await this.idle(waitsForHandlers);
    for (let left = duration; left > 0;) {
      const step = Math.min(this.clock.nextIn, left);
      left -= step;
      this.clock.skip(step);
      await this.idle(waitsForHandlers);
    }
  }

  private running(): string[] {
    const handlers = this.runtimes.flatMap((runtime) => runtime.handlers);
    return handlers.filter(({ running }) => running > 0).map(({ handler }) => handler);
  }

  private record(event: RedisMqEvent): void {
    this.eventCount++;
    if (!('id' in event)) return;
    for (const [{ id, destination }, outcomes] of this.followed) {
      // Only the ids of streams repeat in other queues.
      const isOwn =
        !KINDS[destination.kind].hasGroups ||
        event.source === (destination.partOf ?? destination).name;
      if (event.id === id && isOwn) outcomes.push(event);
    }
  }
}
