import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from '@jest/globals';
import { OnDelayedMessage, OnListItem, OnStreamMessage, type Target } from 'nestjs-redis-mq';
import { handler, range, type TestApp } from './app.js';
import { untilStats } from './stats.js';
import { until } from './until.js';

/** A stream, a list and a delayed set whose names share a Cluster slot. */
export const QUEUES = { stream: '{q}stream', list: '{q}list', delayed: '{q}delayed' };

const { stream, list, delayed } = QUEUES;
const TARGETS: Target[] = [{ stream, group: 'workers' }, { list }, { delayed }];

/** Numbered messages that keep flowing through all of `QUEUES` while a test breaks things. */
export class Traffic {
  readonly confirmed: number[] = [];
  readonly refusals: Error[] = [];
  readonly handled: number[] = [];
  readonly providers = [
    OnStreamMessage(stream, { group: 'workers', name: 'stream', backoff: 20 }),
    OnListItem(list, { name: 'list', backoff: 20 }),
    OnDelayedMessage(delayed, { name: 'delayed', backoff: 20 }),
  ].map((decorator) => handler(decorator, (n, ctx) => this.handle(n, ctx.attempt)));

  private next = 0;
  private senders: Promise<void>[] = [];
  private isSending = false;

  start(app: TestApp): Promise<void> {
    this.isSending = true;
    this.senders = [
      (n) => app.streams.add(stream, n),
      (n) => app.lists.push(list, n),
      (n) => app.delayed.schedule(delayed, n, { delay: 10 }),
    ].map((send) => this.keepSending(send));
    return this.untilFlowing();
  }

  /** Waits until messages sent from now on have come through. */
  async untilFlowing(): Promise<void> {
    const mark = this.next + 150;
    await until(() => this.handled.at(-1)! > mark, { timeout: 40_000 });
  }

  async stop(): Promise<void> {
    this.isSending = false;
    await Promise.all(this.senders);
  }

  /** Stops sending, lets the queues empty, and expects that every confirmed send was handled. */
  async expectNoLoss(app: TestApp): Promise<void> {
    await this.stop();
    for (const target of TARGETS) await untilStats(app, target);
    const handled = new Set(this.handled);
    expect(this.confirmed.filter((n) => !handled.has(n))).toEqual([]);
  }

  private handle(n: number, attempt: number): void {
    if (n % 10 === 0 && attempt === 1) throw new Error('One in ten needs a retry');
    this.handled.push(n);
  }

  private async keepSending(send: (n: number) => Promise<unknown>): Promise<void> {
    const sendOne = (n: number) =>
      send(n).then(
        () => this.confirmed.push(n),
        (error) => this.refusals.push(error),
      );
    while (this.isSending) {
      await Promise.all(range(5).map(() => sendOne(this.next++)));
      await sleep(10);
    }
  }
}
