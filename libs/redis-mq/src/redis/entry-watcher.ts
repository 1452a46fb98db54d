import { randomBytes } from 'node:crypto';
import { Timer } from '../support/clock.js';
import { monotonicTime, setImmediate } from '../support/real-time.js';
import { BLOCK_TIME, type BlockingConnection } from './blocking-connection.js';
import { compareIds } from './entry-ids.js';
import { sidecarPrefix } from './keys.js';
import { interrupt } from './lua.generated.js';
import type { SharedConnection } from './shared-connection.js';

/** The connection outlives the last wait by this long, for the next. */
const LINGER = 5_000;

/** An entry of a stream, as Redis gives it. */
export type Entry = [id: Buffer, fields: Buffer[]];

/** One wait for an entry of a stream. */
export interface EntryWait {
  readonly key: string;
  readonly after: string;
  /** The queue that the stream belongs to. */
  readonly queueKey: string;
  /** Ends the wait. It is given the entry if that is known to be the first after its own. */
  arrived(entry?: Entry): void;
  /** An entry could go unnoticed for now, so its owner is to look for itself. */
  uncovered(): void;
}

type Reply = [key: Buffer, entries: Entry[]][] | null;

/**
 * Serves any number of waits with one XREAD. To add a stream to a command that is blocked, it writes to
 * a stream of its own that the command also reads, which takes no right beyond those to the queues.
 */
export class EntryWatcher {
  private readonly name = randomBytes(8).toString('hex');
  private readonly waits = new Map<string, Set<EntryWait>>();
  /** Streams that have just ended a wait, and so will soon have another. Reading on spares it an interrupt. */
  private readonly recent = new Map<string, { id: string; at: number }>();
  /** The command in flight. */
  private blocked: { cursors: Map<string, string>; ownKey: string } | undefined;
  private own = { key: '', cursor: '0-0' };
  private isRunning = false;
  private isInterrupted = false;
  private readonly linger = new Timer(() => this.isRunning || this.connection.release());

  constructor(
    private readonly connection: BlockingConnection,
    private readonly main: SharedConnection,
    private readonly onError: (error: Error) => void,
  ) {}

  /** Returns the function that gives the wait up. */
  add(wait: EntryWait): () => void {
    const { key } = wait;
    this.waits.set(key, (this.waits.get(key) ?? new Set<EntryWait>()).add(wait));
    if (!this.connection.isOpen) wait.uncovered();
    if (!this.isRunning) void this.run();
    else if (!this.covers(wait)) this.interrupt();
    return () => this.remove(wait);
  }

  /** Call when an owner of waits has gone for good. */
  releaseIfUnused(): void {
    if (this.waits.size === 0) this.connection.release();
  }

  close(): void {
    this.waits.clear();
    this.connection.close();
    this.linger.clear();
    this.isRunning = true;
  }

  private get all(): EntryWait[] {
    return [...this.waits.values()].flatMap((waits) => [...waits]);
  }

  private remove(wait: EntryWait): void {
    const others = this.waits.get(wait.key);
    if (others?.delete(wait) && others.size === 0) this.waits.delete(wait.key);
  }

  private covers({ key, after }: EntryWait): boolean {
    const cursor = this.blocked?.cursors.get(key);
    return !this.blocked || (cursor !== undefined && compareIds(cursor, after) <= 0);
  }

  private interrupt(): void {
    if (this.isInterrupted) return;
    this.isInterrupted = true;
    const { blocked } = this;
    const giveUp = (): void => {
      this.isInterrupted = false;
      for (const wait of this.all) if (!this.covers(wait)) wait.uncovered();
    };
    setImmediate(() => {
      if (this.blocked === blocked) this.main.run(interrupt, [blocked!.ownKey]).catch(giveUp);
    });
  }

  private async run(): Promise<void> {
    this.isRunning = true;
    this.linger.clear();
    try {
      // After the handlers of what was just fetched have started, since a write costs them time.
      while ((await new Promise(setImmediate), this.waits.size > 0)) {
        if (!this.connection.isOpen) await this.connection.connect();
        else await this.block();
      }
    } catch (error) {
      // One key can fail the command for all. Its owner finds out why, and does not wait again.
      const { all } = this;
      this.waits.clear();
      this.own = { key: '', cursor: '0-0' };
      for (const wait of all) wait.uncovered();
      if (all.length > 0) this.onError(error as Error);
    }
    this.recent.clear();
    this.isRunning = false;
    if (this.connection.isOpen) this.linger.fireWithin(LINGER);
  }

  private async block(): Promise<void> {
    const cursors = new Map<string, string>();
    for (const [key, { id, at }] of this.recent) {
      if (monotonicTime() - at < BLOCK_TIME) cursors.set(key, id);
      else this.recent.delete(key);
    }
    let queueKey: string | undefined;
    for (const [key, waits] of this.waits) {
      let least: string | undefined;
      for (const wait of waits) {
        queueKey ??= wait.queueKey;
        if (least === undefined || compareIds(wait.after, least) < 0) least = wait.after;
      }
      cursors.set(key, least!);
    }
    const ownKey = `${sidecarPrefix(queueKey!)}wake:${this.name}`;
    if (ownKey !== this.own.key) this.own = { key: ownKey, cursor: '0-0' };
    this.blocked = { cursors, ownKey };
    this.isInterrupted = false;
    const streams = [ownKey, ...cursors.keys(), this.own.cursor, ...cursors.values()];
    let reply: Reply;
    try {
      const args = ['COUNT', 1, 'BLOCK', BLOCK_TIME, 'STREAMS'].concat(streams);
      reply = await this.connection.call<Reply>('xread', args);
    } finally {
      this.blocked = undefined;
    }
    this.deliver(reply, cursors);
  }

  private deliver(reply: Reply, cursors: Map<string, string>): void {
    for (const [rawKey, [entry]] of reply ?? []) {
      const [key, id] = [rawKey.toString(), entry![0].toString()];
      if (key === this.own.key) this.own.cursor = id;
      const ended = [...(this.waits.get(key) ?? [])].filter(
        ({ after }) => compareIds(id, after) > 0,
      );
      if (ended.length > 0) this.recent.set(key, { id, at: monotonicTime() });
      else this.recent.delete(key);
      for (const wait of ended) this.remove(wait);
      for (const wait of ended) wait.arrived(wait.after === cursors.get(key) ? entry : undefined);
    }
  }
}
