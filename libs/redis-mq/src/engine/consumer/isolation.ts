import { within } from '../../support/clock.js';
import type { InFlight } from './in-flight.js';

/** How long a suspect may keep the next waiting. It grows with each crash, to catch a slow poison message. */
const SOLO_TIME = { first: 1_000, growth: 4, longest: 300_000 };

/**
 * Runs suspects one at a time across all the handlers of a process, so that a crash counts against
 * one of them. Other messages run beside them as usual. Two deploys that kill a worker make suspects of all that it held,
 * so a long run must not keep the others waiting to its end.
 */
export class Isolation {
  private isOccupied = false;
  /** Suspects that run on after their isolation has ended. */
  private overrunning = 0;
  /** For each consumer that is waiting, whether its suspect could start if none were isolated. */
  private readonly waiters = new Map<() => void, () => boolean>();

  /** Whether a suspect may start now. If not, `retry` is called when that may have changed. */
  admits(suspect: InFlight, retry: () => void): boolean {
    // After a crash in isolation it runs with no other suspect, so that the next crash has one likely cause.
    const isEligible = (): boolean =>
      !crashedWhileIsolated(suspect) || (this.overrunning === 0 && !this.isOccupied);
    if (!this.isOccupied && isEligible()) return true;
    this.waiters.set(retry, isEligible);
    return false;
  }

  /** Marks the suspect as isolated in Redis, then runs it. A long run makes way for the next, and goes on. */
  async run(suspect: InFlight, run: () => Promise<void>): Promise<void> {
    const { source, delivery } = suspect;
    this.isOccupied = true;
    const isOurs = (await source.settle!(delivery, { type: 'begin-isolation' })) === 'stored';
    const running = isOurs || delivery.isOrphan ? run() : Promise.resolve();
    const aborted = new Promise((resolve) => suspect.signal.addEventListener('abort', resolve));
    const ended = Promise.race([running, aborted]).then(() => true);
    const soloTime = Math.min(
      SOLO_TIME.first * SOLO_TIME.growth ** (delivery.crash!.count - 2),
      SOLO_TIME.longest,
    );
    const mayMakeWay = (): boolean =>
      !crashedWhileIsolated(suspect) &&
      [...this.waiters.values()].some((isEligible) => isEligible());
    while (!suspect.isOver && !(await within(soloTime, ended)) && !mayMakeWay());

    this.overrunning++;
    if (!suspect.isOver) void source.settle!(delivery, { type: 'end-isolation' });
    // The next suspect may crash the process, and this one must not count as isolated then.
    await source.flush!();
    this.isOccupied = false;
    if (!suspect.isOver) this.wakeWaiters();
    await running;
    this.overrunning--;
    this.wakeWaiters();
  }

  private wakeWaiters(): void {
    const waiting = [...this.waiters.keys()];
    this.waiters.clear();
    for (const retry of waiting) retry();
  }
}

function crashedWhileIsolated({ delivery }: InFlight): boolean {
  return delivery.crash!.whileIsolated > 0;
}
