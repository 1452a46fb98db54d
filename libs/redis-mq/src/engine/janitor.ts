import type { DurableKind } from '../message/contract.js';
import type { Connections } from '../redis/connections.js';
import { isTransient } from '../redis/errors.js';
import { Timer } from '../support/clock.js';

/** Finds what other processes have left to do. */
const POLL_INTERVAL = 60_000;
/** However short a retention, a queue is visited no more often than this. */
const SHORTEST_INTERVAL = 1_000;
const VISITS_A_ROUND = 100;

/**
 * Expires the history of queues whose worker has stopped. The visits that are due are a sorted set in Redis, so any process
 * of the app makes them. No message depends on it, so a failure only waits for the next poll.
 */
export class Janitor {
  private readonly timer = new Timer(() => void this.visitDue().catch(() => {}));
  private isClosed = false;

  /** @param expire Trims the history of a queue, and gives the ms until more will have expired, or `Infinity`. */
  constructor(
    private readonly connections: Connections,
    private readonly expire: (kind: DurableKind, name: string) => Promise<number>,
  ) {}

  start(): void {
    this.runWithin(SHORTEST_INTERVAL);
  }

  /** Call when a worker has left a queue. Never rejects. */
  async expect(kind: DurableKind, name: string): Promise<void> {
    await this.plan(JSON.stringify([kind, name]), 0).catch(() => {});
    this.runWithin(SHORTEST_INTERVAL);
  }

  /** Call when nothing is left of a queue. Never rejects. */
  async forget(kind: DurableKind, name: string): Promise<void> {
    await this.connections.main
      .call('zrem', [this.key, JSON.stringify([kind, name])])
      .catch(() => {});
  }

  close(): void {
    this.isClosed = true;
    this.timer.clear();
  }

  private get key(): string {
    return this.connections.key('mq:expiring');
  }

  private runWithin(delay: number): void {
    if (!this.isClosed) this.timer.fireWithin(delay);
  }

  private async plan(member: string, delay: number): Promise<void> {
    const { connections } = this;
    await connections.main.call('zadd', [this.key, connections.clock.earliest() + delay, member]);
  }

  private async visitDue(): Promise<void> {
    const { connections } = this;
    const range = [this.key, 0, VISITS_A_ROUND - 1, 'WITHSCORES'];
    this.runWithin(POLL_INTERVAL);
    const planned = await connections.main.call<Buffer[]>('zrange', range);
    for (let at = 0; at < planned.length; at += 2) {
      const dueIn = Number(planned[at + 1]) - connections.clock.earliest();
      this.runWithin(Math.max(dueIn, SHORTEST_INTERVAL));
      if (dueIn > 0) return;
      await this.visit(String(planned[at]));
    }
  }

  private async visit(member: string): Promise<void> {
    const [kind, name] = JSON.parse(member) as [DurableKind, string];
    const delay = await this.expire(kind, name).catch((error: unknown) =>
      isTransient(error) ? POLL_INTERVAL : Infinity,
    );
    if (delay < Infinity) await this.plan(member, delay);
    else await this.forget(kind, name);
  }
}
