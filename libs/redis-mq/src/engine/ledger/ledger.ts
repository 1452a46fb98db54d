import type { Content } from '../../message/message.js';
import { whyWithheld } from '../../message/withheld.js';
import { isReplyError } from '../../redis/errors.js';
import { type Layout, type QueueKey, runInSteps } from '../../redis/queue-key.js';
import type { Lua } from '../../redis/script.js';
import type { Argument } from '../../redis/shared-connection.js';
import { retryDelay } from '../../support/retry-loop.js';
import type { RateLimiter } from '../consumer/source.js';
import type { Step } from './held.js';
import * as lua from './lua.generated.js';

/** What is particular to the ledger of one kind of queue. lua/base-structure.lua is its other half. */
export interface Structure extends Layout {
  /** Where apps keep keys of this type for other uses: a queue that is not empty has one of these beside it. */
  readonly companionKeys?: readonly string[];
  /** The codes of the errors by which Redis says that what the fetcher prepared is gone. */
  readonly goneCodes?: readonly string[];
  /** Where it differs: the segments that hold each state, in the order in which they run. Its Lua reads them. */
  readonly segments?: Readonly<Record<string, readonly string[]>>;
  /** For each segment that is not read in order: the tokens that a step can reach, besides those in `held`. */
  readonly tokensIn?: Readonly<Record<string, (ledger: Ledger, step: Step) => Promise<string[]>>>;
  groupsOf?(queue: QueueKey<Structure>): Promise<string[]>;
  /** Set where senders choose ids, which can then repeat: the id that users see for a token. Default: the token. */
  idOf?(token: string): string;
  /** Reads a body that the ledger keeps. Default: as it is. */
  contentOf?(body: Buffer): Content;
  /** Finds the message in the packed command of a delayed send. */
  readonly contentOfScheduled?: (command: Buffer) => Content;
  /** Counts the waiting messages that lua/report.lua could not, from the facts that it gave. */
  countUnread?(ledger: Ledger, facts: unknown): Promise<number>;
}

/** The keys that follow a queue's messages after they are fetched. A queue has one for each group. */
export class Ledger {
  /** Starts the names of the ledger's keys. */
  readonly prefix: string;
  private readonly scriptKeys: readonly string[];

  /** @param idPrefix Goes before the ids that users see. */
  constructor(
    readonly queue: QueueKey<Structure>,
    readonly group: string = '',
    private readonly idPrefix: string = '',
  ) {
    this.prefix = queue.prefix + (group && `group:${group}:`);
    this.scriptKeys = group ? [...queue.scriptKeys, this.prefix] : queue.scriptKeys;
  }

  /** The key that Lua calls `keys.<name>`. For one that all the groups of a stream share, ask `queue`. */
  readonly keyOf = (name: string): string => this.prefix + name;

  /** Runs a script whose own arguments start at ARGV[3], as lua/caller.lua says. */
  run<Reply>(code: Lua, args: Argument[] = [], worker: string = ''): Promise<Reply> {
    const { queue, scriptKeys, group } = this;
    return queue.connection.run(queue.scriptOf(code), scriptKeys, [group, worker, ...args]);
  }

  /** Runs a script that takes a scan cursor last and gives the next, until the scan is done. */
  async scan(script: Lua, args: Argument[]): Promise<void> {
    let cursor = '0';
    do cursor = String(await this.run<Buffer>(script, [...args, cursor]));
    while (cursor !== '0');
  }

  /** Deregisters a worker and releases what it holds. Gives how many messages. */
  dismiss(worker: string): Promise<number> {
    return runInSteps(() => this.run(lua.leave, [], worker));
  }

  /** A sliding window in Redis, so no span of `per` ms holds more than `max` grants. */
  rateLimiter({ max, per }: { max: number; per: number }): RateLimiter {
    const acquire = (count: number): Promise<[granted: number, retryIn: number]> =>
      this.run<[number, number]>(lua.acquire, [max, per, count]).catch((error: unknown) => {
        this.queue.keyspace.connections.reportFault(
          `The rate limit at "${this.keyOf('rate')}"`,
          error,
        );
        return [0, retryDelay(Infinity)];
      });
    return { acquire };
  }

  /** Whether an error means that the worker must register again. */
  hasForgottenWorker(error: unknown): boolean {
    return isReplyError(error, 'UNREGISTERED', ...(this.queue.kind.goneCodes ?? []));
  }

  idOf(token: string): string {
    return this.idPrefix + (this.queue.kind.idOf?.(token) ?? token);
  }

  contentOf(stored: Content): Content {
    return Array.isArray(stored) || whyWithheld(stored)
      ? stored
      : (this.queue.kind.contentOf?.(stored) ?? stored);
  }
}
