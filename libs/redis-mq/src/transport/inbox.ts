import { randomBytes } from 'node:crypto';
import { inCleanContext } from '../message/clean-context.js';
import { within } from '../message/clock.js';
import { toError } from '../message/errors.js';
import { endOfTick, monotonicTime } from '../message/real-time.js';
import type { Connections } from '../redis/connections.js';
import { isPassing, retryDelay } from '../redis/faults.js';
import { Presence } from '../redis/presence.js';
import { BLOCK_TIME, Waiter } from '../redis/waiter.js';
import { RequestInterruptedError } from './errors.js';
import { inboxKeys, type InboxKeys, inboxScripts } from './inbox-layout.js';

/** How long the keys outlive the client's last word. */
const LIFETIME = 30_000;
const BEAT_INTERVAL = 1_000;
/** Changes sent, and replies read, in one script call. */
const BATCH = 1_000;

/** A request that waits for replies. */
export interface Call {
  /** For the first reply, by `monotonicTime()`. */
  readonly deadline: number;
  /** Redis knows of the call, so its request can be sent. */
  listed(): void;
  replied(packet: Buffer): void;
  failed(error: Error): void;
}

type Entry = [id: Buffer, fields: [Buffer, request: Buffer, Buffer, packet: Buffer]];
type Exchanged = [since: Buffer, isPresent: number, replies: Entry[]];

/**
 * Where one client's replies arrive, and where services see which requests it still waits for.
 * A request runs only if it is listed here, so whatever is lost errs on the side of not running.
 */
export class Inbox {
  readonly id: string = randomBytes(12).toString('hex');
  private readonly keys: InboxKeys;
  private readonly waiter: Waiter;
  private readonly presence: Presence;
  private readonly calls = new Map<string, Call>();
  /** Calls begun or ended of which Redis has not heard. */
  private readonly changed = new Set<string>();
  private readonly listed = new Set<string>();
  private since: string | undefined;
  private cursor = '0-0';
  private running: Promise<void> | undefined;
  private isDue = false;
  private isClosed = false;
  private failures = 0;

  constructor(private readonly connections: Connections) {
    this.keys = inboxKeys(connections, this.id);
    this.waiter = new Waiter(connections, this.keys[0], () => this.wake());
    this.presence = new Presence(connections);
  }

  /** Returns the function that ends the call. */
  expect(id: string, call: Call): () => void {
    if (this.isClosed) throw closed();
    this.calls.set(id, call);
    this.noteChange(id);
    return () => {
      this.calls.delete(id);
      this.listed.delete(id);
      this.noteChange(id);
    };
  }

  /** Fails every call. Keys that Redis does not delete within `limit` ms expire. */
  async close(limit: number): Promise<void> {
    this.isClosed = true;
    this.waiter.close();
    this.fail(this.calls.keys(), closed());
    const remove = async (): Promise<unknown> => {
      await this.running;
      return this.connections.main.call('del', [...this.keys]);
    };
    await within(limit, remove()).catch(() => {});
  }

  private noteChange(id: string): void {
    this.changed.add(id);
    this.wake();
  }

  private wake(): void {
    this.isDue = true;
    this.running ??= inCleanContext(() => this.run());
  }

  private async run(): Promise<void> {
    // Calls made in one tick share an exchange.
    await endOfTick();
    try {
      if (this.since === undefined && !this.isClosed) await this.presence.show(this.keys[0]);
      while (this.isDue && !this.isClosed) await this.exchange();
      this.failures = 0;
      if (this.calls.size > 0) {
        const stream = ['STREAMS', this.keys[0], this.cursor];
        this.waiter.wait(['xread', 'COUNT', 1, 'BLOCK', BLOCK_TIME, ...stream]);
        this.waiter.wait(BEAT_INTERVAL);
      }
    } catch (error) {
      if (isPassing(error)) this.waiter.wait(retryDelay(this.failures++));
      else this.fail(this.calls.keys(), toError(error));
    }
    this.running = undefined;
  }

  private async exchange(): Promise<void> {
    const ids = [...this.changed].slice(0, BATCH);
    const changes = ids.flatMap((id) => [id, this.timeLeft(id)]);
    for (const id of ids) this.changed.delete(id);
    this.isDue = this.changed.size > 0;

    const args = [LIFETIME, this.presence.channel, this.cursor, BATCH, ...changes];
    const [since, isPresent, replies] = await this.connections.main
      .run<Exchanged>(inboxScripts.exchange, this.keys, args)
      .catch((error: unknown) => {
        for (const id of ids) this.changed.add(id);
        throw error;
      });

    // Only now, so that no service finds the client back before it has withdrawn its requests.
    if (!isPresent && this.changed.size === 0) this.presence.restore(this.keys[0]);
    if (this.since !== String(since)) this.beginAgain(String(since));
    for (const id of ids.filter((each) => this.calls.has(each))) {
      this.listed.add(id);
      this.calls.get(id)?.listed();
    }
    for (const [entry, [, request, , packet]] of replies) {
      this.cursor = String(entry);
      this.calls.get(String(request))?.replied(packet);
    }
    this.isDue ||= replies.length === BATCH;
  }

  private timeLeft(id: string): number | 'endless' | 'over' {
    const call = this.calls.get(id);
    if (!call) return 'over';
    return call.deadline === Infinity ? 'endless' : Math.floor(call.deadline - monotonicTime());
  }

  /** The keys are new. Calls that were listed in the old ones can get no reply. */
  private beginAgain(since: string): void {
    this.since = since;
    this.cursor = '0-0';
    const cause = `it lost its data, or heard nothing from this client for ${LIFETIME} ms`;
    this.fail(this.listed, new RequestInterruptedError(`Redis forgot the request: ${cause}.`));
  }

  private fail(ids: Iterable<string>, error: Error): void {
    for (const id of Array.from(ids)) this.calls.get(id)?.failed(error);
  }
}

/** In the words of Nest's own clients. */
function closed(): Error {
  return new Error('Connection closed');
}
