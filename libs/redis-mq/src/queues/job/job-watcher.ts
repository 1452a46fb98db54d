import { randomBytes } from 'node:crypto';
import type { Ledger } from '../../engine/ledger/ledger.js';
import { isTransient } from '../../redis/errors.js';
import { CHECK_INTERVAL } from '../../redis/lookout.js';
import { Waiter, waitForEntry } from '../../redis/waiter.js';
import { inCleanContext } from '../../support/clean-context.js';
import { Timer, within } from '../../support/clock.js';
import { RetryLoop } from '../../support/retry-loop.js';
import { hasEnded, type JobObserver, type StoredJob } from './job.js';
import * as lua from './lua.generated.js';
import { readSnapshot, type Snapshot } from './snapshot.js';

/** Jobs that one call starts or stops following. */
const STEP = 500;
/** It outlives its last watch by this long, for the next. */
const LINGER = 5_000;
/** The timers of jobs that nobody watches wake a watcher no more often than this. */
const SHORTEST_SLEEP = 50;

interface Watch {
  readonly id: string;
  readonly observer: JobObserver;
  /** As last seen. */
  job?: StoredJob;
}

type Reply = [
  wasKnown: number,
  followed: (Snapshot | null)[],
  changed: (Snapshot | [token: Buffer])[],
  askAgainIn: number,
  lastNews: Buffer,
];

/**
 * Follows any number of the jobs of one name, with one call at a time.
 *
 * Redis notes which of them have changed, and keeps one that has ended until this has read it. Whenever
 * a note may have been lost, all are read again. A watch is in one of `held`, `fresh`, `stale` and `followed`.
 */
export class JobWatcher {
  private readonly name = randomBytes(8).toString('hex');
  /** Behind an add of this process. */
  private readonly held = new Set<Watch>();
  private readonly fresh = new Set<Watch>();
  private readonly stale = new Set<Watch>();
  /** By token. */
  private readonly followed = new Map<string, Set<Watch>>();
  /** Tokens that Redis is yet to stop following for this process. */
  private readonly unwanted = new Set<string>();
  private readonly loop = new RetryLoop(() => inCleanContext(() => this.exchange()));
  private readonly linger = new Timer(() => this.isIdle && this.dispose());
  private readonly waiter: Waiter;
  private hasJoined = false;
  /** Called when a call that began after it was set has left nothing to read. */
  private onCaughtUp: (() => void) | undefined;

  constructor(
    private readonly ledger: Ledger,
    private readonly onClosed: () => void,
  ) {
    this.waiter = new Waiter(ledger.queue.keyspace.connections, ledger.queue.key, () =>
      this.loop.run(),
    );
  }

  private get isIdle(): boolean {
    return this.held.size + this.fresh.size + this.stale.size + this.followed.size === 0;
  }

  /** Starts once `ready` resolves. Returns the function that stops it. */
  add(id: string, observer: JobObserver, ready: Promise<void>): () => void {
    const watch: Watch = { id, observer };
    this.held.add(watch);
    void ready.then(() => this.held.delete(watch) && (this.fresh.add(watch), this.loop.run()));
    return () => this.remove(watch) && this.loop.run();
  }

  /** Takes a last look, and closes the watches that are left. */
  async close(limit: number): Promise<void> {
    this.onClosed();
    const catchUp = (): Promise<void> =>
      new Promise((resolve) => ((this.onCaughtUp = resolve), this.loop.run()));
    if (!this.isIdle) await within(limit, catchUp());
    for (const { observer } of this.removeAll()) observer.closed();
    if (this.hasJoined && !this.loop.failure) await within(limit, catchUp());
    this.dispose();
  }

  private dispose(): void {
    this.onClosed();
    this.loop.close();
    this.linger.clear();
    this.waiter.close();
  }

  private async exchange(): Promise<void> {
    const { onCaughtUp, isIdle: leave } = this;
    if (leave && !this.hasJoined) return this.rest(onCaughtUp);
    // While some are stale, the news of a job that has replaced theirs would look unwanted.
    const read = this.stale.size === 0;
    const watches = firstOf(read ? this.fresh : this.stale);
    const drop = read ? firstOf(this.unwanted) : [];
    const follow = watches.map(({ id, job }) => [id, job?.token ?? '']);
    const asked = JSON.stringify({ drop, follow, read, leave });
    let reply: Reply;
    try {
      this.hasJoined = true;
      reply = await this.ledger.run<Reply>(lua.watch, [asked], this.name);
    } catch (error) {
      return this.onError(error);
    }

    const [wasKnown, followed, changed, askAgainIn, lastNews] = reply;
    for (const token of drop) this.unwanted.delete(token);
    if (!wasKnown) this.markAllStale();
    followed.forEach((snapshot, at) => this.onFollowed(watches[at]!, snapshot));
    for (const snapshot of changed) this.onChanged(snapshot);
    if (askAgainIn === 0 || this.fresh.size + this.stale.size + this.unwanted.size > 0)
      return this.loop.run();
    if (leave) this.hasJoined = false;
    if (leave || this.isIdle) return this.loop.run();
    if (this.held.size === 0) onCaughtUp?.();
    this.waiter.wait(CHECK_INTERVAL.usual);
    if (askAgainIn > 0) this.waiter.wait(Math.max(askAgainIn, SHORTEST_SLEEP));
    this.waiter.wait(waitForEntry(this.ledger.keyOf('news'), lastNews));
  }

  private rest(onCaughtUp: (() => void) | undefined): void {
    onCaughtUp?.();
    if (!this.linger.isSet) this.linger.fireWithin(LINGER);
  }

  /** Throws if the call is to be tried again. */
  private async onError(error: unknown): Promise<void> {
    this.markAllStale();
    if (isTransient(error)) throw error;
    const explained = await this.ledger.queue.explain(error);
    this.dispose();
    for (const { observer } of this.removeAll()) observer.error(explained);
  }

  private onFollowed(watch: Watch, snapshot: Snapshot | null): void {
    const job = snapshot ? readSnapshot(snapshot) : undefined;
    const isWanted = this.fresh.delete(watch) || this.stale.delete(watch);
    const { token } = watch.job ?? {};
    if (token !== undefined && !this.followed.has(token)) this.unwanted.add(token);
    if (job && !hasEnded(job)) {
      if (isWanted) this.follow(watch, job.token);
      else if (!this.followed.has(job.token)) this.unwanted.add(job.token);
    }
    if (isWanted) watch.observer.next((watch.job = job));
  }

  private onChanged(snapshot: Snapshot | [token: Buffer]): void {
    const token = snapshot[0].toString();
    const watches = [...(this.followed.get(token) ?? [])];
    if (watches.length === 0) return void this.unwanted.add(token);
    if (snapshot.length === 1) return this.markStale(token);
    const job = readSnapshot(snapshot, watches[0]!.job!.content);
    for (const watch of watches) {
      if (hasEnded(job)) this.remove(watch);
      watch.observer.next((watch.job = job));
    }
  }

  private follow(watch: Watch, token: string): void {
    this.unwanted.delete(token);
    this.followed.set(token, (this.followed.get(token) ?? new Set<Watch>()).add(watch));
  }

  /** Gives whether Redis has something to be told. */
  private remove(watch: Watch): boolean {
    if (this.held.delete(watch) || this.fresh.delete(watch)) return true;
    const token = watch.job?.token ?? '';
    const others = this.followed.get(token);
    if (!this.stale.delete(watch) && !others?.delete(watch)) return false;
    if (others?.size) return false;
    this.followed.delete(token);
    this.unwanted.add(token);
    return true;
  }

  private removeAll(): Watch[] {
    this.markAllStale();
    const all = [...this.held, ...this.fresh, ...this.stale];
    for (const watch of all) this.remove(watch);
    return all;
  }

  private markStale(token: string): void {
    for (const watch of this.followed.get(token)!) this.stale.add(watch);
    this.followed.delete(token);
  }

  private markAllStale(): void {
    for (const token of this.followed.keys()) this.markStale(token);
  }
}

function firstOf<Item>(items: ReadonlySet<Item>): Item[] {
  const first: Item[] = [];
  for (const item of items) if (first.push(item) === STEP) break;
  return first;
}
