import { Timer } from '../support/clock.js';
import { monotonicTime } from '../support/real-time.js';
import type { Connections } from './connections.js';
import { isReplyError } from './errors.js';
import { callWhenFull } from './lua.generated.js';
import type { Argument } from './shared-connection.js';

/** The shortest interval of a check, and the usual one. An admin takes a worker for gone after five silent seconds. */
export const CHECK_INTERVAL = { short: 500, usual: 4_000 };
/** Many idle queues slow each other's checks down, so that they do not cost more. */
const POLLS_A_TICK = 20;
const REVIEW_INTERVAL = 2_500;

/** A command, whose reply shows whether a queue is as it was. */
export interface Poll {
  command(): [command: string, ...args: Argument[]];
  isUnchanged(reply: never): boolean;
  /** Default: the usual. */
  readonly interval?: number;
  /** Set where the command renews a lease, and so cannot be put off. */
  readonly isRenewal?: boolean;
}

/** A key that does not exist. One command checks any number of these. */
export interface Absence {
  readonly absent: string;
  readonly interval?: number;
}

export type Check = Poll | Absence;

/** That the first score of a sorted set, or of a part of it, is what `isUnchanged` accepts. */
export function firstScoreCheck(
  key: string,
  isUnchanged: (score: string | undefined) => boolean,
  range: Argument[] = [0, 0],
): Poll {
  return {
    command: () => ['zrange', key, ...range, 'WITHSCORES'],
    isUnchanged: ([, score]: Buffer[]) => isUnchanged(score?.toString()),
  };
}

/** A reader that has nothing to do. */
export interface Rest {
  readonly checks: readonly Check[];
  /** By `monotonicTime`. From then on it may be woken for housekeeping, though nothing has changed. */
  readonly reviewAt: number;
  readonly wake: () => void;
}

/** Renews the leases of all the resting readers of a process, and polls for the changes that send them no signal. It uses plain commands, at a bounded rate. */
export class IdleMonitor {
  private readonly rests = new Set<Rest>();
  /** In the order of their last run. */
  private readonly polls = new Map<Poll, { rest: Rest; ranAt: number }>();
  private readonly timer = new Timer(() => this.tick());
  private ticks = 0;

  constructor(private readonly connections: Connections) {}

  /** Returns the function that ends the rest. */
  add(rest: Rest): () => void {
    const polls = rest.checks.filter((check) => 'command' in check);
    for (const poll of polls) this.polls.set(poll, { rest, ranAt: monotonicTime() });
    this.rests.add(rest);
    this.timer.fireWithin(CHECK_INTERVAL.short);
    return () => {
      for (const poll of polls) this.polls.delete(poll);
      this.rests.delete(rest);
      if (this.rests.size === 0) this.timer.clear();
    };
  }

  private tick(): void {
    const now = monotonicTime();
    this.ticks++;
    this.timer.fireWithin(CHECK_INTERVAL.short);
    this.runPolls(now);
    this.checkAbsences();
    if (this.isTickOf(REVIEW_INTERVAL))
      [...this.rests].find(({ reviewAt }) => reviewAt <= now)?.wake();
  }

  private isTickOf(interval: number): boolean {
    return this.ticks % (interval / CHECK_INTERVAL.short) === 0;
  }

  private runPolls(now: number): void {
    let left = POLLS_A_TICK;
    for (const [poll, { rest, ranAt }] of this.polls) {
      const isDue =
        now + CHECK_INTERVAL.short / 2 >= ranAt + (poll.interval ?? CHECK_INTERVAL.usual);
      if (!isDue || (!poll.isRenewal && left-- <= 0)) continue;
      this.polls.delete(poll);
      this.polls.set(poll, { rest, ranAt: now });
      this.call(...poll.command())
        .then((reply) => poll.isUnchanged(reply) || rest.wake())
        .catch(rest.wake);
    }
  }

  private call(command: string, ...args: Argument[]): Promise<never> {
    const { main } = this.connections;
    return main.call<never>(command, args).catch((error: unknown) => {
      if (!isReplyError(error, 'OOM')) throw error;
      return main.run(callWhenFull, [String(args[0])], args.with(0, command));
    });
  }

  private checkAbsences(): void {
    const groups = new Map<number, [key: string, rest: Rest][]>();
    for (const rest of this.rests) {
      for (const check of rest.checks) {
        if (!('absent' in check) || !this.isTickOf(check.interval ?? CHECK_INTERVAL.usual))
          continue;
        const group = this.connections.groupOf(check.absent);
        if (!groups.get(group)?.push([check.absent, rest]))
          groups.set(group, [[check.absent, rest]]);
      }
    }
    for (const keys of groups.values()) void this.findPresent(keys);
  }

  /** Halves the keys until it has found those that exist. */
  private async findPresent(keys: [key: string, rest: Rest][]): Promise<void> {
    const names = keys.map(([key]) => key);
    const count = await this.connections.main
      .call<number>('exists', names)
      .catch(() => keys.length);
    if (count === keys.length) for (const [, rest] of keys) rest.wake();
    else if (count > 0) {
      const half = keys.length >> 1;
      await Promise.all([
        this.findPresent(keys.slice(0, half)),
        this.findPresent(keys.slice(half)),
      ]);
    }
  }
}
