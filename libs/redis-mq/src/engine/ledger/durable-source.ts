import type { DropReason, EventBus } from '../../message/events.js';
import type { Presence } from '../../redis/presence.js';
import { Timer, within } from '../../support/clock.js';
import type {
  Guarantees,
  Outcome,
  Settlement,
  Source,
  SourceListener,
} from '../consumer/source.js';
import type { Subscription } from '../consumer/subscription.js';
import type { SendScheduler } from '../producer/send-scheduler.js';
import { RedisSource } from '../redis-source.js';
import type { Round } from '../rounds.js';
import type { Fetcher, LedgerDelivery } from './fetcher.js';
import { Heartbeat } from './heartbeat.js';
import { Housekeeper } from './housekeeper.js';
import { Lease } from './lease.js';
import { Registration } from './registration.js';
import { Settler } from './settler.js';

/** A worker that holds no message has nothing to release, so its close waits less for Redis. */
const IDLE_CLOSE_TIMEOUT = 2_000;

/** Is told when a worker joins its queue, and when it leaves. */
export interface Membership {
  /** Called each time the worker registers, so that the catalog too recovers from a flush. */
  joined(): void;
  left?(): Promise<void> | undefined;
}

/** A source whose messages stay in Redis until they are settled. */
export class DurableSource extends RedisSource implements Source {
  readonly scope: string;
  readonly guarantees: Guarantees;
  readonly lease: Lease | undefined;
  readonly mostHeld: number | undefined;

  /** Unlike `lease`, also set where only some messages are exclusive. */
  private readonly exclusion: Lease | undefined;
  private readonly registration: Registration;
  private readonly settler: Settler;
  private readonly housekeeper: Housekeeper;
  private readonly heartbeat: Heartbeat;
  private readonly dueTimer = new Timer(() => this.expectDue(0));
  private readonly interrupted = new WeakSet<LedgerDelivery>();
  private isAnyDue = false;
  private notice: string | undefined;

  /** @param worker The same for all the sources of one handler. */
  constructor(
    private readonly fetcher: Fetcher,
    private readonly subscription: Subscription,
    private readonly services: { presence: Presence; events: EventBus; scheduler: SendScheduler },
    worker: string,
    private readonly membership: Membership,
  ) {
    const { ledger, isAtMostOnce, isExclusive = false, startsMessages } = fetcher;
    const { identity, settings } = subscription;
    super(ledger.queue, identity.handler, fetcher.pollInterval);
    this.mostHeld = fetcher.mostHeld;
    const { lease } = settings;
    // A closed connection does not show that a handler has stopped, so exclusive work waits for the lease.
    const presence = isExclusive ? undefined : services.presence;
    const listener = {
      joined: () => (membership.joined(), this.wake()),
      lost: (deliveries: ReadonlySet<LedgerDelivery>) => this.listener?.lost(deliveries),
      due: (dueIn: number) => this.expectDue(dueIn),
      beat: this.onBeat.bind(this),
      renewed: (sentAt: number) => this.exclusion?.renew(sentAt),
      scheduled: (dueIn: number) => services.scheduler.expect(ledger.queue, dueIn),
      cancelled: (tokens: string[]) => this.onCancelled(new Set(tokens)),
      recovered: (count: number) => this.onRecovered(count),
      discarded: (count: number) => this.reportDrops('discarded', count),
      failed: (error: unknown) => void (this.isClosed || this.report(error)),
    };
    this.scope = ledger.prefix;
    this.guarantees = {
      redelivery: !isAtMostOnce,
      deadLetters: true,
      prefetch: !isAtMostOnce && !startsMessages,
    };
    if (isExclusive || startsMessages) this.exclusion = new Lease(lease, () => this.interrupt());
    this.lease = isExclusive ? this.exclusion : undefined;
    this.registration = new Registration(
      worker,
      fetcher,
      presence,
      { lease, handler: identity.handler, exclusive: isExclusive, declares: settings.declares },
      listener,
    );
    this.settler = new Settler(ledger, this.registration, listener);
    this.housekeeper = new Housekeeper(fetcher, this.registration, settings, listener);
    this.heartbeat = new Heartbeat(
      ledger,
      this.registration,
      this.housekeeper,
      presence,
      lease,
      listener,
    );
  }

  override async open(listener: SourceListener): Promise<void> {
    await super.open(listener);
    await this.rounds.run();
    this.wake();
  }

  ack(delivery: LedgerDelivery): void {
    const { successUnblocks = false } = this.fetcher;
    this.settler.ack(delivery, successUnblocks || delivery.origin === 'again');
    // The consumer then fetches at once, and that call carries the success.
    this.ready ||= successUnblocks && !this.paused && !this.isClosed && !this.fault;
  }

  settle(delivery: LedgerDelivery, outcome: Outcome): Promise<Settlement> {
    this.housekeeper.hasWorked = true;
    return this.settler.settle(delivery, outcome);
  }

  flush(): Promise<void> {
    return this.settler.flush();
  }

  async close(limit: number): Promise<void> {
    const { registration } = this;
    this.stop();
    this.dueTimer.clear();
    this.heartbeat.stop();
    this.exclusion?.close();
    const timeout = registration.deliveries.size > 0 ? limit : Math.min(limit, IDLE_CLOSE_TIMEOUT);
    // If this fails, the others find the worker gone and recover what it held.
    if (registration.hasJoined) {
      await within(
        timeout,
        this.flush().then(() =>
          Promise.all([this.fetcher.ledger.dismiss(registration.name), this.membership.left?.()]),
        ),
      ).catch(() => {});
    }
    this.settler.close();
  }

  protected async prepare(): Promise<void> {
    await this.fetcher.ledger.queue.checkType();
    await this.registration.audit();
  }

  protected async round(mayRest: boolean): Promise<Round> {
    const round = await this.heartbeat.round(mayRest);
    if (!this.paused) round.rest?.checks.push(...(this.fetcher.checks?.() ?? []));
    return round;
  }

  protected override isIdle(): boolean {
    return super.isIdle() && this.registration.deliveries.size === 0;
  }

  private get room(): number {
    return (this.mostHeld ?? Infinity) - this.registration.deliveries.size + this.settler.sending;
  }

  protected async read(wanted: number): Promise<LedgerDelivery[]> {
    // The consumer keeps to `mostHeld`, but does not count the successes that are yet to be stored.
    // Sent now, they and the fetch keep Redis busy while the prefetched messages run.
    if (this.room < wanted / 2) this.settler.sendNow();
    const { room } = this;
    const isShort = room < wanted / 2;
    await this.settler.makeWay(isShort);
    return this.registration.fetch(() =>
      this.fetchRegistered(isShort ? wanted : Math.min(wanted, room)),
    );
  }

  protected override async report(error: unknown): Promise<void> {
    // The next call registers the worker again.
    if (!this.fetcher.ledger.hasForgottenWorker(error)) await super.report(error);
  }

  private async fetchRegistered(count: number): Promise<LedgerDelivery[]> {
    if (this.isClosed || (this.lease && this.lease.check() !== 'held')) return [];
    const { registration, settler } = this;
    const mustAskLedger = this.isAnyDue || settler.isOwing;
    this.isAnyDue = false;
    const {
      deliveries,
      paused,
      dueIn,
      trimmed,
      expired = 0,
      wait,
      notice,
    } = await this.fetcher.fetch({
      worker: registration.name,
      count,
      mustAskLedger,
      carry: settler.carry,
    });
    for (const each of deliveries) if (each.origin !== 'unheld') registration.deliveries.add(each);
    this.housekeeper.hasWorked ||= deliveries.length > 0;
    this.reportDrops('trimmed', trimmed);
    this.reportDrops('expired', expired);
    if (notice && notice !== this.notice)
      this.services.events.warn(`${this.subscription.identity.handler}: ${notice}`);
    this.notice = notice;
    this.paused = paused;
    if (paused) this.ready = false;
    else if (wait === undefined || dueIn === 0) this.ready = true;
    else this.waitFor(wait);
    if (dueIn > 0) this.expectDue(dueIn);
    this.isAnyDue ||= dueIn === 0;
    if (this.exclusion?.check() !== 'over') return deliveries;
    return deliveries.filter((each) => !this.interrupted.has(each));
  }

  private onBeat(sentAt: number, paused: boolean, dueIn: number): void {
    // With every slot busy no fetch comes to clear a fault that has passed.
    if ((this.failures === 0 || this.ready) && !this.settler.failure) this.fault = undefined;
    const wasStopped = this.paused || (this.lease && this.lease.check() !== 'held');
    const isNewPause = paused && !this.paused;
    this.paused = paused;
    this.exclusion?.renew(sentAt);
    if (paused) this.ready = false;
    if (isNewPause) this.listener?.changed();
    this.expectDue(wasStopped ? 0 : dueIn);
  }

  /** Stops the exclusive messages that this worker holds, since another may take them over at any moment. */
  private interrupt(): void {
    const held = this.registration.deliveries
      .toArray()
      .filter((each) => (this.lease ?? each.isExclusive) && !this.interrupted.has(each));
    for (const delivery of held) {
      this.interrupted.add(delivery);
      void this.settler.settle(delivery, { type: 'interrupt' });
    }
    if (held.length > 0) this.listener?.lost(new Set(held));
  }

  private onCancelled(tokens: ReadonlySet<string>): void {
    const held = this.registration.deliveries.toArray();
    this.listener?.cancelled(new Set(held.filter(({ token }) => tokens.has(token))));
  }

  private onRecovered(count: number): void {
    if (count === 0) return;
    this.services.events.emit({ type: 'recovered', ...this.subscription.identity, count });
    this.expectDue(0);
  }

  private reportDrops(reason: DropReason, count: number): void {
    if (count > 0)
      this.services.events.emit({ type: 'dropped', ...this.subscription.identity, reason, count });
  }

  /** The ledger has a message for this worker in `dueIn` ms, or none if that is -1. */
  private expectDue(dueIn: number): void {
    this.isAnyDue ||= dueIn === 0;
    if (dueIn === 0) this.wake();
    else if (dueIn > 0 && !this.isClosed) this.dueTimer.fireWithin(dueIn);
  }
}
