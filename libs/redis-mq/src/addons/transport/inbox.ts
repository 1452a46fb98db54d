import { toError } from '../../message/errors.js';
import type { Connections } from '../../redis/connections.js';
import type { Entry } from '../../redis/entry-watcher.js';
import { Presence } from '../../redis/presence.js';
import { type NextExchange, type Watch, Watcher } from '../../redis/watcher.js';
import { monotonicTime } from '../../support/real-time.js';
import { RequestInterruptedError } from './errors.js';
import type { InboxKeys } from './inbox-layout.js';
import { exchange } from './lua.generated.js';

/** How long the keys outlive the client's last contact. */
const KEY_TTL = 30_000;
const HEARTBEAT_INTERVAL = 1_000;
/** Calls begun, calls ended and replies read in one exchange. */
const BATCH = 1_000;

/** A request that waits for replies. */
export interface Call extends Watch {
  /** For the first reply, by `monotonicTime()`. */
  readonly deadline: number;
  isSent?: boolean;
  isAnswered?: boolean;
  /** Sends the request, which must name the registration that tells Redis of it. */
  readonly send: (registration: number) => void;
  readonly replied: (packet: Buffer) => void;
  /** Must end the call. */
  readonly failed: (error: Error) => void;
}

/** `replies` is a flat list of (request id, packet). */
type Exchanged = [since: Buffer, isPresent: number, replies: Buffer[], lastEntry?: Buffer];

/**
 * Where one client's replies arrive, and where services see which requests it still waits for.
 * A request runs only if it is registered here, so after a loss of data it is skipped, not repeated. Calls are registered in
 * numbered batches, each of which is a registration.
 */
export class Inbox extends Watcher<Call> {
  private readonly presence: Presence;
  /** The calls of the registration under way. After an error, it is repeated under the same number. */
  private registering: Call[] | undefined;
  private registration = 0;
  /** When Redis created the keys. It changes if they are lost. */
  private since: string | undefined;
  /** When the keys were last renewed over this connection. */
  private renewedAt = -Infinity;
  private cursor = '0-0';
  private isClosed = false;

  constructor(
    private readonly connections: Connections,
    private readonly keys: InboxKeys,
  ) {
    super(connections, keys.replies, keys.replies);
    this.presence = new Presence(connections);
    connections.main.watch(() => (this.renewedAt = -Infinity));
  }

  expect(call: Call): void {
    if (this.isClosed) throw closed();
    this.add(call);
  }

  end(call: Call): void {
    // A request with no reply may not have started, and now must not.
    if (this.remove(call) && !call.isAnswered) this.loop.run();
  }

  /** Fails every call. Keys that Redis does not delete within `limit` ms expire. */
  async close(limit: number): Promise<void> {
    this.isClosed = true;
    this.fail(closed());
    if (!this.loop.failure) await this.catchUp(limit);
    this.dispose();
  }

  protected async exchange(): Promise<NextExchange | void> {
    const { keys, presence } = this;
    if (this.isClosed) return keys.delete();
    if (this.since === undefined) await presence.show(keys.replies);
    const isRepeat = this.registering !== undefined;
    if (!isRepeat) this.registration++;
    this.registering ??= [...this.unsent].slice(0, BATCH);
    const begun = this.registering.filter((call) => this.unsent.has(call));
    const ended = [...this.unwanted].slice(0, BATCH);
    const args = [KEY_TTL, presence.channel, this.cursor, BATCH, this.registration];
    for (const call of begun) args.push((call.token = call.id), timeLeft(call));
    for (const id of ended) args.push(id, 'over');

    const startedAt = monotonicTime();
    const exchanging = keys.run<Exchanged>(exchange, args);
    const sentBeside = !isRepeat && this.maySendBeside ? begun : [];
    this.send(sentBeside);
    const [since, isPresent, replies, lastEntry] = await exchanging;

    this.renewedAt = startedAt;
    this.registering = undefined;
    for (const id of ended) this.unwanted.delete(id);
    // Only now, so that no service finds the client back before it has withdrawn its requests.
    if (!isPresent && this.unwanted.size === 0) presence.restore(keys.replies);
    if (this.since !== String(since)) this.reset(String(since), new Set(sentBeside));
    this.send(begun.filter((call) => this.unsent.delete(call) && !call.isSent));
    if (lastEntry) this.deliver(replies, lastEntry);
    const hasMore = replies.length === 2 * BATCH || ended.length === BATCH;
    return { after: this.cursor, delay: hasMore ? 0 : HEARTBEAT_INTERVAL };
  }

  protected read([id, [, request, , packet]]: Entry): void {
    this.deliver([request!, packet!], id);
  }

  protected fail(error: unknown): void {
    this.registering = undefined;
    for (const call of this.all) call.failed(toError(error));
  }

  /**
   * A request need not wait for its registration if it follows it on one connection. Should it still come first, a
   * service can tell that only while the keys exist.
   */
  private get maySendBeside(): boolean {
    return !this.connections.main.isCluster && monotonicTime() - this.renewedAt < KEY_TTL / 2;
  }

  private deliver(replies: Buffer[], lastEntry: Buffer): void {
    this.cursor = lastEntry.toString();
    for (let at = 0; at < replies.length; at += 2) {
      for (const call of this.watchesOf(replies[at]!.toString())) {
        call.isAnswered = true;
        call.replied(replies[at + 1]!);
      }
    }
  }

  private send(calls: Call[]): void {
    for (const call of calls) {
      call.isSent = true;
      call.send(this.registration);
    }
  }

  /** The keys are new. Requests that were sent before they were made can get no reply. */
  private reset(since: string, sentBeside: Set<Call>): void {
    this.since = since;
    this.cursor = '0-0';
    const cause = `it lost its data, or heard nothing from this client for ${KEY_TTL} ms`;
    const error = new RequestInterruptedError(`Redis forgot the request: ${cause}.`);
    for (const call of this.all) if (call.isSent && !sentBeside.has(call)) call.failed(error);
  }
}

function timeLeft({ deadline }: Call): number | 'endless' {
  return deadline === Infinity ? 'endless' : Math.floor(deadline - monotonicTime());
}

/** The same message as Nest's own clients give. */
function closed(): Error {
  return new Error('Connection closed');
}
