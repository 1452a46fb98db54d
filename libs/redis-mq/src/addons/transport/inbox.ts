import { randomBytes } from 'node:crypto';
import { inCleanContext } from '../../support/clean-context.js';
import { within } from '../../support/clock.js';
import { toError } from '../../message/errors.js';
import { endOfTick, monotonicTime } from '../../support/real-time.js';
import type { Connections } from '../../redis/connections.js';
import { isTransient } from '../../redis/errors.js';
import { Presence } from '../../redis/presence.js';
import { Waiter, waitForEntry } from '../../redis/waiter.js';
import { RetryLoop } from '../../support/retry-loop.js';
import { RequestInterruptedError } from './errors.js';
import { InboxKeys } from './inbox-layout.js';
import { exchange } from './lua.generated.js';

/** How long the keys outlive the client's last contact. */
const KEY_TTL = 30_000;
const HEARTBEAT_INTERVAL = 1_000;
/** Changes sent, and replies read, in one script call. */
const BATCH = 1_000;

/** A request that waits for replies. */
export interface Call {
  /** For the first reply, by `monotonicTime()`. */
  readonly deadline: number;
  /** Redis knows of the call, so its request can be sent. */
  registered(): void;
  replied(packet: Buffer): void;
  failed(error: Error): void;
}

type Entry = [id: Buffer, fields: [Buffer, request: Buffer, Buffer, packet: Buffer]];
type Exchanged = [since: Buffer, isPresent: number, replies: Entry[]];

/**
 * Where one client's replies arrive, and where services see which requests it still waits for.
 * A request runs only if it is registered here, so after a loss of data it is skipped, not repeated.
 */
export class Inbox {
  readonly id: string = randomBytes(12).toString('hex');
  private readonly keys: InboxKeys;
  private readonly waiter: Waiter;
  private readonly presence: Presence;
  private readonly calls = new Map<string, Call>();
  /** Calls begun or ended of which Redis has not heard. */
  private readonly changed = new Set<string>();
  private readonly registered = new Set<string>();
  /** When Redis created the keys. It changes if they are lost. */
  private since: string | undefined;
  private cursor = '0-0';
  /** Calls made in one tick share an exchange. */
  private readonly loop = new RetryLoop(() => (this.running = this.step()), {
    defer: (start) => void inCleanContext(() => endOfTick().then(start)),
  });
  private running: Promise<void> | undefined;
  private isClosed = false;

  constructor(private readonly connections: Connections) {
    this.keys = new InboxKeys(connections, this.id);
    this.waiter = new Waiter(connections, this.keys.replies, () => this.loop.run());
    this.presence = new Presence(connections);
  }

  /** Returns the function that ends the call. */
  expect(id: string, call: Call): () => void {
    if (this.isClosed) throw closed();
    this.calls.set(id, call);
    this.noteChange(id);
    return () => {
      this.calls.delete(id);
      this.registered.delete(id);
      this.noteChange(id);
    };
  }

  /** Fails every call. Keys that Redis does not delete within `limit` ms expire. */
  async close(limit: number): Promise<void> {
    this.isClosed = true;
    this.loop.close();
    this.waiter.close();
    this.fail(this.calls.keys(), closed());
    const remove = async (): Promise<unknown> => {
      await this.running?.catch(() => {});
      return this.connections.main.call('del', [this.keys.replies, this.keys.calls]);
    };
    await within(limit, remove()).catch(() => {});
  }

  private noteChange(id: string): void {
    this.changed.add(id);
    this.loop.run();
  }

  private async step(): Promise<void> {
    try {
      if (this.since === undefined) await this.presence.show(this.keys.replies);
      await this.exchange();
    } catch (error) {
      if (isTransient(error)) throw error;
      this.fail(this.calls.keys(), toError(error));
    }
    if (this.calls.size === 0) return;
    this.waiter.wait(waitForEntry(this.keys.replies, this.cursor));
    this.loop.runWithin(HEARTBEAT_INTERVAL);
  }

  private async exchange(): Promise<void> {
    const ids = [...this.changed].slice(0, BATCH);
    const changes = ids.flatMap((id) => [id, this.timeLeft(id)]);
    for (const id of ids) this.changed.delete(id);

    const args = [KEY_TTL, this.presence.channel, this.cursor, BATCH, ...changes];
    const [since, isPresent, replies] = await this.keys
      .run<Exchanged>(exchange, args)
      .catch((error: unknown) => {
        for (const id of ids) this.changed.add(id);
        throw error;
      });

    // Only now, so that no service finds the client back before it has withdrawn its requests.
    if (!isPresent && this.changed.size === 0) this.presence.restore(this.keys.replies);
    if (this.since !== String(since)) this.reset(String(since));
    for (const id of ids.filter((each) => this.calls.has(each))) {
      this.registered.add(id);
      this.calls.get(id)?.registered();
    }
    for (const [entry, [, request, , packet]] of replies) {
      this.cursor = String(entry);
      this.calls.get(String(request))?.replied(packet);
    }
    if (this.changed.size > 0 || replies.length === BATCH) this.loop.run();
  }

  private timeLeft(id: string): number | 'endless' | 'over' {
    const call = this.calls.get(id);
    if (!call) return 'over';
    return call.deadline === Infinity ? 'endless' : Math.floor(call.deadline - monotonicTime());
  }

  /** The keys are new. Calls that were registered in the old ones can get no reply. */
  private reset(since: string): void {
    this.since = since;
    this.cursor = '0-0';
    const cause = `it lost its data, or heard nothing from this client for ${KEY_TTL} ms`;
    this.fail(this.registered, new RequestInterruptedError(`Redis forgot the request: ${cause}.`));
  }

  private fail(ids: Iterable<string>, error: Error): void {
    for (const id of Array.from(ids)) this.calls.get(id)?.failed(error);
  }
}

/** The same message as Nest's own clients give. */
function closed(): Error {
  return new Error('Connection closed');
}
