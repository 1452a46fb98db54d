import { Bag } from '../message/bag.js';
import { Alarm, within } from '../message/clock.js';
import type { HandlerIdentity } from '../message/events.js';
import { setImmediate, monotonicTime } from '../message/real-time.js';
import { Conclusion } from './conclusion.js';
import type { Environment, Handler } from './environment.js';
import { Intake } from './intake.js';
import type { Job } from './job.js';
import { Permits } from './permits.js';
import { Pipeline } from './pipeline.js';
import { Prefetch } from './prefetch.js';
import type { Delivery, RateLimiter, Source } from './source.js';
import type { Subscription } from './subscription.js';

/** Handlers that never wait for I/O give way this often, so heartbeats and acks get out. */
const TURN_LENGTH = 10;
/** A prefetched message that has found no slot for this long goes back for other workers. */
const HOARDING_LIMIT = 1_000;
/** Even with no time left, a healthy Redis gets this long to take the last outcomes. */
const LEAST_GOODBYE = 100;

/** A handler in this process, at one moment. */
export interface HandlerStatus extends HandlerIdentity {
  /** Messages, or batches, running now. */
  readonly running: number;
  readonly paused: boolean;
  /** Why the handler is not reading, if it is not. */
  readonly fault: Error | undefined;
}

/** Runs one handler on its sources. It owns the slots, what starts when, and the drain. */
export class Consumer {
  private readonly slots = new Bag<{ jobs: Job[]; place: number }>();
  private readonly batchSize: number;
  private readonly prefetch: Prefetch;
  private readonly intake: Intake;
  private readonly conclusion: Conclusion;
  private readonly pipeline: Pipeline;
  private readonly permits: Permits | undefined;
  private readonly mayPrefetch: boolean;
  private readonly batchAlarm: Alarm;
  private readonly hoardingAlarm = new Alarm(() => this.releaseHoard());
  private state: 'new' | 'running' | 'draining' | 'stopped' = 'new';
  private stopping: Promise<void> | undefined;
  private turnStartedAt: number | undefined;
  private onIdle: (() => void) | undefined;

  constructor(
    private readonly subscription: Subscription,
    handler: Handler,
    private readonly sources: readonly Source[],
    limiter: RateLimiter | undefined,
    private readonly environment: Environment,
  ) {
    const { settings, mode } = subscription;
    const { clock } = environment;
    const pump = (): void => this.pump();
    this.batchSize = settings.batch?.size ?? 1;
    this.prefetch = new Prefetch(settings.concurrency * this.batchSize);
    this.intake = new Intake(sources, mode === 'list', this.prefetch, clock, () => this.review());
    this.conclusion = new Conclusion(subscription, environment);
    this.pipeline = new Pipeline(subscription, handler, this.conclusion, environment);
    this.permits = limiter && new Permits(limiter, clock, pump);
    this.mayPrefetch = !limiter && sources.every((source) => source.guarantees.prefetch);
    this.batchAlarm = new Alarm(pump, clock);
  }

  get status(): HandlerStatus {
    const { handler, source, group } = this.subscription.identity;
    const paused = this.sources.some((each) => each.paused);
    const fault = this.sources.find((each) => each.fault)?.fault;
    return { handler, source, group, running: this.slots.size, paused, fault };
  }

  private get runningJobs(): Job[] {
    return this.slots.toArray().flatMap((slot) => slot.jobs);
  }

  /** Joins the group or subscribes, and starts no handler yet. */
  async open(): Promise<void> {
    const listener = {
      changed: () => this.review(),
      lost: (deliveries: ReadonlySet<Delivery>) => this.abandon(deliveries),
    };
    await Promise.all(this.sources.map((source) => source.open(listener)));
  }

  start(): void {
    if (this.state !== 'new') return;
    this.state = 'running';
    this.pump();
  }

  /**
   * Hands back what has not started and waits for what has. Near the end of `limit` ms it aborts
   * the rest and hands that back too.
   */
  stop(limit: number): Promise<void> {
    return (this.stopping ??= this.drain(limit));
  }

  private async drain(limit: number): Promise<void> {
    const deadline = monotonicTime() + limit;
    const hasStarted = this.state === 'running';
    this.state = 'draining';
    this.permits?.close();
    const idle = new Promise<void>((resolve) => (this.onIdle = resolve));
    if (hasStarted) this.intake.collect();
    this.review();
    await within(limit - Math.min(limit / 6, 1_000), idle);

    this.state = 'stopped';
    this.batchAlarm.clear();
    this.hoardingAlarm.clear();
    for (const job of this.runningJobs) {
      if (job.isOver) continue;
      this.conclusion.handBack(job);
      job.abort(new Error('The application is shutting down'));
    }
    const count = this.intake.remove(() => true).length;
    const { identity } = this.subscription;
    if (count > 0)
      this.environment.events.emit({ type: 'dropped', ...identity, reason: 'shutdown', count });
    const timeLeft = Math.max(deadline - monotonicTime(), LEAST_GOODBYE);
    await Promise.all(this.sources.map((source) => source.close(timeLeft)));
  }

  /** Runs when jobs arrive or a source changes: gives back what may not start, then goes on. */
  private review(): void {
    const isRunning = this.state === 'running';
    if (!isRunning || this.sources.some((source) => source.paused)) {
      this.handBack(({ source }) => !isRunning || source.paused);
    }
    this.pump();
    if (isRunning && this.intake.size > 0) this.hoardingAlarm.ringWithin(HOARDING_LIMIT);
  }

  private pump(now: number = monotonicTime()): void {
    if (this.state === 'new' || this.state === 'stopped') return;
    const { concurrency } = this.subscription.settings;
    while (this.slots.size < concurrency && this.intake.size > 0) {
      // A permit is used now or never.
      if (!this.permits?.available && !this.hasTurn(now)) break;
      const jobs = this.nextSlot();
      if (jobs.length === 0) break;
      this.run(jobs, now);
      if (this.slots.size < concurrency) now = monotonicTime();
    }
    if (this.state === 'running') {
      const ahead = this.mayPrefetch ? this.prefetch.count : 0;
      const free = (concurrency - this.slots.size) * this.batchSize;
      // With a slot standing empty, any take is worth its round trip; otherwise only a large one.
      this.intake.fill(free + ahead, this.intake.size < free ? 1 : Math.max(ahead >> 1, 1));
    } else if (this.slots.size + this.intake.size === 0 && !this.intake.isTaking) {
      this.onIdle?.();
    }
  }

  private nextSlot(): Job[] {
    const { intake, permits, batchSize } = this;
    const { batch, concurrency } = this.subscription.settings;
    if (batch && intake.size < batchSize && this.state === 'running') {
      const remaining = intake.oldest + (batch.wait ?? 0) - this.environment.clock.now();
      if (remaining > 0) {
        this.batchAlarm.ringWithin(remaining);
        return [];
      }
    }
    if (permits?.available === 0) {
      void permits.ask(Math.min(intake.size, (concurrency - this.slots.size) * batchSize));
    }
    const jobs: Job[] = [];
    const size = Math.min(batchSize, permits?.available ?? Infinity);
    for (let job; jobs.length < size && (job = intake.next(permits !== undefined));) jobs.push(job);
    if (permits) permits.available -= jobs.length;
    return jobs;
  }

  private run(jobs: Job[], startedAt: number): void {
    const slot = { jobs, place: -1 };
    this.slots.add(slot);
    void this.pipeline.run(jobs).then(() => {
      const now = monotonicTime();
      this.slots.delete(slot);
      this.prefetch.recordRun(now - startedAt);
      this.pump(now);
    });
  }

  private hasTurn(now: number): boolean {
    if (this.turnStartedAt === undefined) {
      this.turnStartedAt = now;
      setImmediate(() => {
        this.turnStartedAt = undefined;
        this.pump();
      });
    }
    return now - this.turnStartedAt < TURN_LENGTH;
  }

  private releaseHoard(): void {
    const isBusy = this.slots.size >= this.subscription.settings.concurrency;
    const cutoff = this.environment.clock.now() - HOARDING_LIMIT / 2;
    // A take in flight would land newer messages ahead of those handed back.
    if (isBusy && this.intake.oldest <= cutoff && !this.intake.isTaking) {
      this.prefetch.reset();
      this.handBack(() => true);
    }
    if (this.intake.size > 0) this.hoardingAlarm.ringWithin(HOARDING_LIMIT);
  }

  /** Jobs that their source cannot take back stay, and run. */
  private handBack(matches: (job: Job) => boolean): void {
    const jobs = this.intake.remove((job) => job.canReturn && matches(job));
    for (const job of jobs) this.conclusion.handBack(job);
  }

  private abandon(deliveries: ReadonlySet<Delivery>): void {
    const isLost = (job: Job): boolean => deliveries.has(job.delivery) && !job.isOver;
    const running = this.runningJobs.filter(isLost);
    const count = running.length + this.intake.remove(isLost).length;
    for (const job of running) job.isOver = true;
    for (const job of running) job.abort(new Error('The lease on this message was lost'));
    if (count === 0) return;
    this.environment.events.emit({ type: 'lease-lost', ...this.subscription.identity, count });
    this.pump();
  }
}
