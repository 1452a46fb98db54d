import { cursorOf, placeOf, readPage, type Walk } from '../../engine/ledger/browse.js';
import { confirmed, runConfirmed } from '../../engine/ledger/confirmed-run.js';
import { serialInToken } from '../../engine/ledger/dead-names.js';
import type { Ledger } from '../../engine/ledger/ledger.js';
import type { Lua } from '../../redis/script.js';
import type { Argument } from '../../redis/shared-connection.js';
import { JobWatcher } from './job-watcher.js';
import { JOB_STATES, type JobObserver, type JobStore, type StoredJob } from './job.js';
import * as lua from './lua.generated.js';
import { readSnapshot, type Snapshot } from './snapshot.js';

/** How long a closing app waits for Redis to say which of the watched jobs have ended. */
const LAST_LOOK = 1_000;

/** Reads, watches and cancels jobs in Redis. */
export class RedisJobStore implements JobStore {
  private readonly watchers = new Map<string, JobWatcher>();
  private isClosing = false;

  /** @param onHistory Called when a job has joined the history of a name, which may have no worker to trim it. */
  constructor(
    private readonly timeout: number,
    private readonly ledgerOf: (name: string) => Ledger,
    private readonly onHistory: (name: string) => void,
  ) {}

  async get(name: string, id: string, timeLeft?: number): Promise<StoredJob | undefined> {
    const snapshot = await this.run<Snapshot | null>('Reading', name, lua.get, [id], timeLeft);
    return snapshot ? readSnapshot(snapshot) : undefined;
  }

  async list(
    name: string,
    { state, limit, cursor }: Parameters<JobStore['list']>[1],
    timeLeft: number = this.timeout,
  ): ReturnType<JobStore['list']> {
    const complaint = `Listing "${name}": "cursor" is not from a page of ${state} jobs.`;
    const how: Walk = {
      state,
      from: cursor === undefined ? undefined : placeOf(cursor, [state], complaint),
      isReverse: JOB_STATES.indexOf(state) >= JOB_STATES.indexOf('completed'),
    };
    const ledger = this.ledgerOf(name);
    const call = { verb: 'Listing', timeLeft, isRepeatable: true };
    const { rows, next } = await confirmed(ledger, () => readPage([ledger], how, limit), call);
    return {
      jobs: rows.map(({ details, content }) => readSnapshot(details as Snapshot, content)),
      cursor: next && cursorOf(next),
    };
  }

  async cancel(
    name: string,
    id: string,
    serial: string | undefined,
    timeLeft: number,
  ): Promise<boolean> {
    const found = await this.run('Cancelling in', name, lua.cancel, [id, serial ?? ''], timeLeft);
    if (found === 1) this.onHistory(name);
    return found === 1;
  }

  /** The serials of the unfinished jobs of an id. */
  async unfinished(name: string, id: string): Promise<string[]> {
    const tokens = await this.run<Buffer[]>('Reading', name, lua.unfinished, [id]);
    return tokens.map((token) => serialInToken(token.toString()));
  }

  async countByKey(name: string): Promise<Map<string, number>> {
    const byKey = new Map<string, number>();
    let counts: (Buffer | number)[];
    for (let after: Buffer | string | null = ''; after !== null;) {
      [counts, after] = await this.run<[typeof counts, Buffer | null]>(
        'Counting',
        name,
        lua.countKeys,
        [after],
      );
      for (let at = 0; at < counts.length; at += 2) {
        const key = String(counts[at]);
        if (key !== '') byKey.set(key, (byKey.get(key) ?? 0) + Number(counts[at + 1]));
      }
    }
    return byKey;
  }

  watch(name: string, id: string, observer: JobObserver): () => void {
    let watcher = this.watchers.get(name);
    if (!watcher) {
      const forget = (): unknown =>
        this.watchers.get(name) === watcher && this.watchers.delete(name);
      this.watchers.set(name, (watcher = new JobWatcher(this.ledgerOf(name), forget)));
    }
    const stop = watcher.watch(id, observer);
    if (this.isClosing) void watcher.close(LAST_LOOK);
    return stop;
  }

  async endWatches(limit: number): Promise<void> {
    this.isClosing = true;
    const watchers = [...this.watchers.values()];
    await Promise.all(watchers.map((watcher) => watcher.close(Math.min(limit, LAST_LOOK))));
  }

  private run<Reply>(
    verb: string,
    name: string,
    script: Lua,
    args: Argument[],
    timeLeft: number = this.timeout,
  ): Promise<Reply> {
    return runConfirmed(this.ledgerOf(name), script, args, {
      verb,
      timeLeft,
      // By the time of a second cancel, the id may be in new use.
      isRepeatable: script !== lua.cancel,
    });
  }
}
