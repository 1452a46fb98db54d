import { within } from '../../support/clock.js';
import { Mutex } from '../../support/mutex.js';
import type { InFlight } from './in-flight.js';

/** How long a first isolated run may keep others waiting. It doubles with each crash, to catch a slow poison message. */
const FIRST_TURN = 1_000;

/** Runs one suspect at a time across all handlers, so that a crash points at a single message. */
export class Isolation {
  private readonly mutex = new Mutex();
  private waiting = 0;
  /** Suspects that run on after their turn. While any does, a crash proves nothing. */
  private overrunning = 0;

  /** Resolves once the isolated runs under way are over, so that the caller cannot be mistaken for them. */
  wait(): Promise<void> {
    return this.enter(() => Promise.resolve());
  }

  /** Has Redis note the message, then runs it. A long run ends its isolation for others, and goes on. */
  async run(message: InFlight, run: () => Promise<void>): Promise<void> {
    const { source, delivery } = message;
    let running: Promise<void> | undefined;
    await this.enter(async () => {
      if (this.overrunning > 0 || delivery.isOrphan) return void (running = this.overrun(run()));
      if (
        message.isOver ||
        (await source.settle!(delivery, { type: 'begin-isolation' })) !== 'stored'
      )
        return;
      running = run();
      const aborted = new Promise((resolve) => message.signal.addEventListener('abort', resolve));
      const ended = Promise.race([running, aborted]).then(() => true);
      const turn = FIRST_TURN * 2 ** (delivery.crash!.count - 1);
      while (!message.isOver && !(await within(turn, ended)) && this.waiting === 0);
      if (!message.isOver) {
        running = this.overrun(running);
        await source.settle!(delivery, { type: 'end-isolation' });
      }
      // The next suspect may crash the process, and this one must not count as isolated then.
      await source.flush!();
    });
    await running;
  }

  private async overrun(running: Promise<void>): Promise<void> {
    this.overrunning++;
    await running;
    this.overrunning--;
  }

  private enter(work: () => Promise<void>): Promise<void> {
    this.waiting++;
    return this.mutex.run(() => {
      this.waiting--;
      return work();
    });
  }
}
