import type { Consumer } from '../engine/consumer/consumer.js';

/** The handlers of one process, and the pauses that also hold for those that start later. */
export class HandlerControl {
  readonly consumers: Set<Consumer> = new Set();
  private readonly pausedPools = new Set<string | undefined>();
  private isProcessPaused = false;

  add(consumer: Consumer): void {
    this.consumers.add(consumer);
    this.applyPauses(consumer);
  }

  setProcessPaused(isPaused: boolean): void {
    this.isProcessPaused = isPaused;
    for (const consumer of this.consumers) this.applyPauses(consumer);
  }

  setPoolPaused(pool: string, isPaused: boolean): void {
    this.pausedPools[isPaused ? 'add' : 'delete'](pool);
    for (const consumer of this.inPool(pool)) this.applyPauses(consumer);
  }

  inPool(pool: string): Consumer[] {
    return [...this.consumers].filter(({ subscription }) => subscription.settings.pool === pool);
  }

  named(name: string): Consumer[] {
    return [...this.consumers].filter(({ subscription }) => subscription.identity.handler === name);
  }

  private applyPauses(consumer: Consumer): void {
    consumer.setPaused('process', this.isProcessPaused);
    consumer.setPaused('pool', this.pausedPools.has(consumer.subscription.settings.pool));
  }
}
