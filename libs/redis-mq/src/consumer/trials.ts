import { within } from '../message/clock.js';
import type { Job } from './job.js';
import { Mutex } from '../message/mutex.js';

/** How long a first trial may keep others waiting. It doubles with each death, to catch a slow killer. */
const FIRST_SITTING = 1_000;

/** Runs one suspect at a time across all handlers, so that a crash points at a single message. */
export class Trials {
  private readonly court = new Mutex();
  private waiting = 0;
  /** Suspects that run on after their trial gave way. While any does, a crash proves nothing. */
  private atLarge = 0;

  /** Resolves once the trials under way are over, so that the caller cannot be mistaken for them. */
  standAside(): Promise<void> {
    return this.enter(() => Promise.resolve());
  }

  /** Has Redis note the job, then runs it. A long run ends its trial for others, and goes on. */
  async hold(job: Job, run: () => Promise<void>): Promise<void> {
    const { source, delivery } = job;
    let running: Promise<void> | undefined;
    await this.enter(async () => {
      if (this.atLarge > 0 || delivery.isOrphan) return void (running = this.runAtLarge(run()));
      if (job.isOver || (await source.settle(delivery, { type: 'begin-trial' })) !== 'stored')
        return;
      running = run();
      const aborted = new Promise((resolve) => job.signal.addEventListener('abort', resolve));
      const ended = Promise.race([running, aborted]).then(() => true);
      const sitting = FIRST_SITTING * 2 ** (delivery.crash!.count - 1);
      while (!job.isOver && !(await within(sitting, ended)) && this.waiting === 0);
      if (!job.isOver) {
        running = this.runAtLarge(running);
        await source.settle(delivery, { type: 'end-trial' });
      }
      // The next trial may crash the process, and must not find this one still open.
      await source.flush();
    });
    await running;
  }

  private async runAtLarge(running: Promise<void>): Promise<void> {
    this.atLarge++;
    await running;
    this.atLarge--;
  }

  private enter(work: () => Promise<void>): Promise<void> {
    this.waiting++;
    return this.court.run(() => {
      this.waiting--;
      return work();
    });
  }
}
