import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import { Bag } from '../../support/bag.js';
import { Mutex } from '../../support/mutex.js';
import { monotonicTime } from '../../support/real-time.js';
import * as lua from './lua.generated.js';
import type { Presence } from '../../redis/presence.js';
import type { LedgerDelivery, Fetcher } from './fetcher.js';

/** An audit walks what all workers hold. A pause of this many ms for each keeps their total cost linear in their number. */
const AUDIT_PAUSE_PER_HELD = 5;

/** A worker's name is new for every run, so nothing depends on what the next process is called. */
export function workerName(): string {
  return `${hostname().replace(/\s/g, '-')}-${process.pid}-${randomBytes(4).toString('hex')}`;
}

/**
 * One worker's registration in a queue, and the deliveries that it holds.
 * When Redis may disagree about those, as after a lost reply, it reconciles before other work goes on.
 */
export class Registration {
  /** Fetched and not yet settled in Redis. */
  readonly deliveries = new Bag<LedgerDelivery>();
  private state: 'unregistered' | 'unsure' | 'registered' = 'unregistered';
  private epoch: string | undefined;
  private nextAuditAt = -Infinity;
  /** Fetches and reconciliations exclude each other: a fetch in flight would look stranded. */
  private readonly mutex = new Mutex();

  constructor(
    readonly name: string,
    private readonly fetcher: Fetcher,
    readonly presence: Presence | undefined,
    private readonly heartbeat: {
      lease: number;
      handler: string;
      exclusive: boolean;
      declares?: string;
    },
    private readonly listener: {
      joined(): void;
      lost(deliveries: ReadonlySet<LedgerDelivery>): void;
    },
  ) {}

  get lease(): number {
    return this.heartbeat.lease;
  }

  /** Whether Redis may hold anything in this worker's name. */
  get hasJoined(): boolean {
    return this.epoch !== undefined;
  }

  /** Whether Redis is known to agree with this worker. Otherwise, `renew` must come before any call in its name. */
  get isCurrent(): boolean {
    return this.state === 'registered';
  }

  /** Runs work that fetches deliveries. */
  fetch<Result>(work: () => Promise<Result>): Promise<Result> {
    return this.mutex.run(() => (this.isCurrent ? work() : this.reconcile().then(work)));
  }

  renew(): Promise<void> {
    return this.fetch(async () => {});
  }

  /** Reconciles now and then even with no error, to find a fetch that reached Redis after its connection was given up. */
  async audit(): Promise<void> {
    if (monotonicTime() < this.nextAuditAt) return;
    this.nextAuditAt = monotonicTime() + this.lease / 3;
    await this.mutex.run(() => this.reconcile());
  }

  /** Call when Redis has been found without the worker. */
  noteForgotten(): void {
    this.state = 'unregistered';
  }

  /** Call when the reply to a call may have been lost. */
  noteUnsure(): void {
    if (this.isCurrent) this.state = 'unsure';
  }

  /** The presence comes first: a worker can be killed by the first message that it fetches. */
  private async prepareToJoin(): Promise<string> {
    await this.fetcher.prepare?.();
    const { key, kind } = this.fetcher.ledger.queue;
    await this.presence?.show(key);
    return JSON.stringify({
      ...this.heartbeat,
      type: kind.redisType,
      order: this.fetcher.order,
      channel: this.presence?.channel,
    });
  }

  private async reconcile(): Promise<void> {
    const isJoining = this.state === 'unregistered';
    const isRoutine = this.isCurrent;
    const heartbeat = isJoining ? await this.prepareToJoin() : '';
    const deliveries = this.deliveries.toArray();
    const [epoch, lostTokens, walked] = await this.fetcher.ledger.run<
      [Buffer | null, Buffer[], number]
    >(lua.reconcile, [heartbeat, ...deliveries.map((delivery) => delivery.token)], this.name);
    const pause = Math.max(this.lease / 3, isRoutine ? walked * AUDIT_PAUSE_PER_HELD : 0);
    this.nextAuditAt = monotonicTime() + pause;
    const wasWiped = this.epoch !== String(epoch);
    this.epoch = String(epoch);
    this.state = 'registered';

    const tokens = new Set(lostTokens.map(String));
    // A delivery that was settled while the script ran is gone, not lost.
    const lost = new Set(
      deliveries.filter(
        (delivery) => tokens.has(delivery.token) && this.deliveries.delete(delivery),
      ),
    );
    // If Redis lost its data, this process has the only copy of these messages: let them run.
    if (wasWiped) for (const delivery of lost) delivery.isOrphan = true;
    else if (lost.size > 0) this.listener.lost(lost);
    if (isJoining) this.listener.joined();
  }
}
