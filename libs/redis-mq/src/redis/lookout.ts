import { Timer } from '../support/clock.js';
import { monotonicTime } from '../support/real-time.js';
import type { Connections } from './connections.js';
import { isReplyError } from './errors.js';
import { callWhenFull } from './lua.generated.js';
import type { Argument } from './shared-connection.js';

/** The shortest interval of a check, and the usual one. An admin takes a worker for gone after five silent seconds. */
export const CHECK_INTERVAL = { short: 500, usual: 4_000 };
/** Many idle queues slow each other's checks down, so that they do not cost more. */
const LOOKS_A_TICK = 20;
const REVIEW_INTERVAL = 2_500;

/** A command, whose reply shows whether a queue is as it was. */
export interface Look {
  command(): [command: string, ...args: Argument[]];
  isAsBefore(reply: never): boolean;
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

export type Check = Look | Absence;

/** That the first score of a sorted set, or of a part of it, is what `isAsBefore` accepts. */
export function firstScoreCheck(
  key: string,
  isAsBefore: (score: string | undefined) => boolean,
  range: Argument[] = [0, 0],
): Look {
  return {
    command: () => ['zrange', key, ...range, 'WITHSCORES'],
    isAsBefore: ([, score]: Buffer[]) => isAsBefore(score?.toString()),
  };
}

/** That a sorted set of due times gets no earlier one than it had at `now`: in `dueIn` ms, or none if that is -1. */
export function nothingDueBefore(key: string, now: number, dueIn: number): Check {
  return dueIn < 0
    ? { absent: key }
    : firstScoreCheck(key, (score) => Number(score ?? Infinity) >= now + dueIn - 1);
}

/** A reader that has nothing to do. */
export interface Rest {
  readonly checks: readonly Check[];
  /** By `monotonicTime`. From then on it is roused when its turn comes, though nothing has changed. */
  readonly reviewAt: number;
  readonly rouse: () => void;
}

/** Keeps watch for all the resting readers of a process, with plain commands and at a bounded rate. */
export class Lookout {
  private readonly rests = new Set<Rest>();
  /** In the order of their last run. */
  private readonly looks = new Map<Look, { rest: Rest; ranAt: number }>();
  private readonly timer = new Timer(() => this.tick());
  private ticks = 0;

  constructor(private readonly connections: Connections) {}

  /** Returns the function that ends the rest. */
  add(rest: Rest): () => void {
    const looks = rest.checks.filter((check) => 'command' in check);
    for (const look of looks) this.looks.set(look, { rest, ranAt: monotonicTime() });
    this.rests.add(rest);
    this.timer.fireWithin(CHECK_INTERVAL.short);
    return () => {
      for (const look of looks) this.looks.delete(look);
      this.rests.delete(rest);
      if (this.rests.size === 0) this.timer.clear();
    };
  }

  private tick(): void {
    const now = monotonicTime();
    this.ticks++;
    this.timer.fireWithin(CHECK_INTERVAL.short);
    this.runLooks(now);
    this.checkAbsences();
    if (this.isTurnOf(REVIEW_INTERVAL))
      [...this.rests].find(({ reviewAt }) => reviewAt <= now)?.rouse();
  }

  private isTurnOf(interval: number): boolean {
    return this.ticks % (interval / CHECK_INTERVAL.short) === 0;
  }

  private runLooks(now: number): void {
    let left = LOOKS_A_TICK;
    for (const [look, { rest, ranAt }] of this.looks) {
      const isDue =
        now + CHECK_INTERVAL.short / 2 >= ranAt + (look.interval ?? CHECK_INTERVAL.usual);
      if (!isDue || (!look.isRenewal && left-- <= 0)) continue;
      this.looks.delete(look);
      this.looks.set(look, { rest, ranAt: now });
      this.call(...look.command())
        .then((reply) => look.isAsBefore(reply) || rest.rouse())
        .catch(rest.rouse);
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
        if (!('absent' in check) || !this.isTurnOf(check.interval ?? CHECK_INTERVAL.usual))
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
    if (count === keys.length) for (const [, rest] of keys) rest.rouse();
    else if (count > 0) {
      const half = keys.length >> 1;
      await Promise.all([
        this.findPresent(keys.slice(0, half)),
        this.findPresent(keys.slice(half)),
      ]);
    }
  }
}
