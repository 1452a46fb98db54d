import { randomBytes } from 'node:crypto';
import { idInToken } from '../../engine/ledger/dead-names.js';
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
/** The watcher outlives its last watch by this long, for the next. */
const LINGER = 5_000;
/** Letting go of a job waits this long to share the next exchange. */
const DROP_DELAY = 100;
/** The timers of jobs that nobody watches wake a watcher no more often than this. */
const SHORTEST_SLEEP = 50;

interface Watch {
  readonly id: string;
  readonly observer: JobObserver;
  /** The job that it follows, once Redis has said which. */
  token?: string;
  /** Redis sends the payload once. */
  content?: StoredJob['content'];
}

type Reply = [
  wasKnown: number,
  followed: (Buffer | null)[],
  changed: (Snapshot | [token: Buffer])[],
  cursor: Buffer,
  askAgainIn: number,
  lastNews: Buffer,
];

/**
 * Follows any number of the jobs of one name, with one exchange at a time.
 *
 * Redis notes which of them have changed, and keeps one that has ended until this has read it. An exchange tells Redis of
 * every new watch, however many, and reads the next page of changes. Whenever a note may have been lost, all are told again.
 */
export class JobWatcher {
  private readonly name = randomBytes(8).toString('hex');
  /** By id. */
  private readonly watches = new Map<string, Set<Watch>>();
  /** The watches that Redis is to be told of. */
  private readonly unsent = new Set<Watch>();
  /** Tokens that Redis is yet to stop following for this process. */
  private readonly unwanted = new Set<string>();
  private readonly loop = new RetryLoop(() => inCleanContext(() => this.exchange()));
  private readonly linger = new Timer(() => this.watches.size === 0 && this.dispose());
  private readonly waiter: Waiter;
  /** Changes are read round-robin, so that jobs which keep changing starve no others. */
  private cursor = '';
  private hasJoined = false;
  /** Called when an exchange that began after it was set has left nothing to read. */
  private onCaughtUp: (() => void) | undefined;

  constructor(
    private readonly ledger: Ledger,
    private readonly onClosed: () => void,
  ) {
    this.waiter = new Waiter(ledger.queue.keyspace.connections, ledger.queue.key, () =>
      this.loop.run(),
    );
  }

  /** Returns the function that stops it. */
  add(id: string, observer: JobObserver): () => void {
    const watch: Watch = { id, observer };
    this.watches.set(id, (this.watches.get(id) ?? new Set<Watch>()).add(watch));
    this.unsent.add(watch);
    this.loop.run();
    return () => this.remove(watch) && this.loop.runWithin(DROP_DELAY);
  }

  /** Takes a last look, and closes the watches that are left. */
  async close(limit: number): Promise<void> {
    this.onClosed();
    const catchUp = (): Promise<void> =>
      new Promise((resolve) => ((this.onCaughtUp = resolve), this.loop.run()));
    if (this.watches.size > 0) await within(limit, catchUp());
    for (const { observer } of this.removeAll()) observer.closed();
    if (this.hasJoined && !this.loop.failure) await within(limit, catchUp());
    this.dispose();
  }

  private get all(): Watch[] {
    return [...this.watches.values()].flatMap((watches) => [...watches]);
  }

  private dispose(): void {
    this.onClosed();
    this.loop.close();
    this.linger.clear();
    this.waiter.close();
  }

  private async exchange(): Promise<void> {
    const { onCaughtUp } = this;
    const leave = this.watches.size === 0;
    if (leave && !this.hasJoined) return this.rest(onCaughtUp);
    const drop = this.droppable();
    const groups = groupAlike(this.unsent);
    let replies: Reply[];
    try {
      this.hasJoined = true;
      replies = await Promise.all(this.call(groups, drop, leave));
    } catch (error) {
      return this.onError(error);
    }

    for (const token of drop) this.unwanted.delete(token);
    if (replies.some(([wasKnown]) => !wasKnown)) this.resendAll();
    const tokens = replies.flatMap(([, followed]) => followed);
    groups.forEach((group, at) => this.onFollowed(group, tokens[at]?.toString()));
    const [, , changed, cursor, askAgainIn, lastNews] = replies.at(-1)!;
    this.cursor = cursor.toString();
    for (const snapshot of changed) this.onChanged(snapshot);

    if (leave && askAgainIn !== 0) this.hasJoined = false;
    if (leave || askAgainIn === 0 || this.unsent.size > 0) return this.loop.run();
    onCaughtUp?.();
    if (this.unwanted.size > 0 || this.watches.size === 0) this.loop.runWithin(DROP_DELAY);
    if (this.watches.size === 0) return;
    this.waiter.wait(CHECK_INTERVAL.usual);
    if (askAgainIn > 0) this.waiter.wait(Math.max(askAgainIn, SHORTEST_SLEEP));
    this.waiter.wait(waitForEntry(this.ledger.keyOf('news'), lastNews));
  }

  /** The calls leave together, so that no job can end and leave the history while its watch waits for a turn. */
  private call(groups: Watch[][], drop: string[], leave: boolean): Promise<Reply>[] {
    const length = Math.max(Math.ceil(Math.max(groups.length, drop.length) / STEP), 1);
    return Array.from({ length }, (_, at) => {
      const part = <Item>(all: Item[]): Item[] => all.slice(at * STEP, (at + 1) * STEP);
      const follow = part(groups).map((group) => [
        group[0]!.id,
        group[0]!.token ?? '',
        group.some(({ observer }) => observer.wantsChanges),
      ]);
      const last = at === length - 1 && { readAfter: this.cursor, leave };
      const asked = JSON.stringify({ follow, drop: part(drop), ...last });
      return this.ledger.run<Reply>(lua.watch, [asked], this.name);
    });
  }

  /** Leaves out the tokens that a watch follows, or may be about to. */
  private droppable(): string[] {
    return [...this.unwanted].filter((token) => {
      const watches = this.watchesOf(token);
      if (watches.some((watch) => watch.token === token)) this.unwanted.delete(token);
      return this.unwanted.has(token) && !watches.some((watch) => this.unsent.has(watch));
    });
  }

  private rest(onCaughtUp: (() => void) | undefined): void {
    onCaughtUp?.();
    if (!this.linger.isSet) this.linger.fireWithin(LINGER);
  }

  /** Throws if the exchange is to be tried again. */
  private async onError(error: unknown): Promise<void> {
    for (const { observer } of this.unsent) observer.started();
    this.resendAll();
    if (isTransient(error)) throw error;
    const explained = await this.ledger.queue.explain(error);
    this.dispose();
    for (const { observer } of this.removeAll()) observer.error(explained);
  }

  private onFollowed(group: Watch[], token: string | undefined): void {
    const wanted = group.filter((watch) => this.unsent.delete(watch));
    if (token !== undefined && wanted.length === 0) this.unwanted.add(token);
    for (const watch of wanted) {
      if (watch.token !== token) {
        if (watch.token !== undefined) this.unwanted.add(watch.token);
        watch.content = undefined;
      }
      watch.token = token;
      watch.observer.started();
      if (token === undefined && this.remove(watch)) watch.observer.next(undefined);
    }
  }

  private onChanged(snapshot: Snapshot | [token: Buffer]): void {
    const token = snapshot[0].toString();
    const ofId = this.watchesOf(token);
    const watches = ofId.filter((watch) => watch.token === token);
    if (snapshot.length === 1 || watches.length === 0) {
      // The job is gone, or may have taken the place of one that is watched. Redis will say what each is to follow.
      for (const watch of this.unwanted.has(token) ? watches : ofId) this.unsent.add(watch);
      return void this.unwanted.add(token);
    }
    const job = readSnapshot(snapshot, watches.find(({ content }) => content)?.content);
    // One that Redis has yet to be told of again may lack the payload, and will get this change then.
    for (const watch of watches.filter((each) => !this.unsent.has(each))) {
      watch.content = job.content;
      if (hasEnded(job)) this.remove(watch);
      watch.observer.next(job);
    }
  }

  /** All the watches of the id that a token has. */
  private watchesOf(token: string): Watch[] {
    return [...(this.watches.get(idInToken(token)) ?? [])];
  }

  /** Gives whether it was there. */
  private remove(watch: Watch): boolean {
    const others = this.watches.get(watch.id);
    if (!others?.delete(watch)) return false;
    if (others.size === 0) this.watches.delete(watch.id);
    if (watch.token !== undefined) this.unwanted.add(watch.token);
    this.unsent.delete(watch);
    return true;
  }

  private removeAll(): Watch[] {
    return this.all.filter((watch) => this.remove(watch));
  }

  private resendAll(): void {
    for (const watch of this.all) this.unsent.add(watch);
  }
}

/** Watches of one job share a request. */
function groupAlike(watches: Iterable<Watch>): Watch[][] {
  const groups = new Map<string, Watch[]>();
  for (const watch of watches) {
    const key = `${watch.token ?? ''}\n${watch.id}`;
    if (!groups.get(key)?.push(watch)) groups.set(key, [watch]);
  }
  return [...groups.values()];
}
