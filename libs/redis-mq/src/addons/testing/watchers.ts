import type { Clock } from '../../support/clock.js';

/** Wakes the sources of one queue. Never within the call, so a send returns before its handler starts. */
export class Watchers {
  private readonly all = new Set<() => void>();
  private isWaking = false;

  constructor(private readonly clock: Clock) {}

  /** Returns the function that stops it. */
  add(watcher: () => void): () => void {
    this.all.add(watcher);
    return () => this.all.delete(watcher);
  }

  wake(): void {
    if (this.isWaking) return;
    this.isWaking = true;
    this.clock.after(0, () => {
      this.isWaking = false;
      for (const watcher of this.all) watcher();
    });
  }
}
