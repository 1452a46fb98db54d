import type { Clock } from '../../support/clock.js';

/** Wakes the sources of one queue. It does so after the call, so that a send returns before its handler starts. */
export class WakeSignal {
  private readonly listeners = new Set<() => void>();
  private isWaking = false;

  constructor(private readonly clock: Clock) {}

  /** Gives the function that removes the listener. */
  add(listener: () => void): () => void {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  wake(): void {
    if (this.isWaking) return;
    this.isWaking = true;
    this.clock.after(0, () => {
      this.isWaking = false;
      for (const listener of this.listeners) listener();
    });
  }
}
