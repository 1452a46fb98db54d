import type { EventBus } from '../../message/events.js';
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
import type { Fetcher, LedgerDelivery } from './fetcher.js';
import { Heartbeat } from './heartbeat.js';
import { Registration } from './registration.js';
import { Settler } from './settler.js';

/** A worker that holds nothing has nothing to wait long for. */
const IDLE_CLOSE_TIMEOUT = 2_000;

/** A source whose messages stay in Redis until they are settled. */
export class DurableSource extends RedisSource implements Source {
  readonly scope: string;
  readonly guarantees: Guarantees;

  private readonly registration: Registration;
  private readonly settler: Settler;
  private readonly heartbeat: Heartbeat;
  private readonly dueTimer = new Timer(() => this.expectDue(0));
  private mustAskLedger = true;

  /**
   * @param worker The same for all the sources of one handler.
   * @param onJoin Called each time the worker registers, so that the catalog too recovers from a flush.
   */
  constructor(
    private readonly fetcher: Fetcher,
    private readonly subscription: Subscription,
    private readonly services: { presence: Presence; events: EventBus; scheduler: SendScheduler },
    worker: string,
    onJoin: () => void,
  ) {
    const { ledger, isAtMostOnce } = fetcher;
    const { identity, settings } = subscription;
    super(ledger.queue, identity.handler);
    const { presence, events, scheduler } = services;
    const { lease } = settings;
    const failed = (error: unknown): void => void this.report(error);
    this.scope = ledger.prefix;
    this.guarantees = { redelivery: !isAtMostOnce, deadLetters: true, prefetch: !isAtMostOnce };
    this.registration = new Registration(
      worker,
      fetcher,
      presence,
      { lease, handler: identity.handler },
      {
        joined: () => (onJoin(), this.expectDue(0)),
        lost: (deliveries) => this.listener?.lost(deliveries),
      },
    );
    this.settler = new Settler(ledger, this.registration, {
      due: (dueIn) => this.expectDue(dueIn),
      failed,
    });
    this.heartbeat = new Heartbeat(fetcher, this.registration, presence, lease, {
      beat: (paused, dueIn) => this.onBeat(paused, dueIn),
      scheduled: (dueIn) => scheduler.expect(ledger.queue, dueIn),
      recovered: (count) => (
        events.emit({ type: 'recovered', ...identity, count }),
        this.expectDue(0)
      ),
      failed,
    });
  }

  override async open(listener: SourceListener): Promise<void> {
    await super.open(listener);
    await this.heartbeat.round();
    this.expectDue(0);
  }

  ack(delivery: LedgerDelivery): void {
    this.settler.ack(delivery);
  }

  settle(delivery: LedgerDelivery, outcome: Outcome): Promise<Settlement> {
    if (outcome.type === 'release') this.mustAskLedger = true;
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
    const timeout = registration.deliveries.size > 0 ? limit : Math.min(limit, IDLE_CLOSE_TIMEOUT);
    // If this fails, the others find the worker gone and recover what it held.
    if (registration.hasJoined) {
      await within(
        timeout,
        this.flush().then(() => this.fetcher.ledger.dismiss(registration.name)),
      ).catch(() => {});
    }
    this.settler.close();
  }

  protected async prepare(): Promise<void> {
    await this.fetcher.ledger.queue.checkType();
    await this.registration.audit();
  }

  protected async read(count: number): Promise<LedgerDelivery[]> {
    await this.settler.catchUp();
    return this.registration.fetch(() => this.fetchRegistered(count));
  }

  private async fetchRegistered(count: number): Promise<LedgerDelivery[]> {
    if (this.isClosed) return [];
    const { registration } = this;
    const mustAskLedger = this.mustAskLedger || this.failures > 0;
    this.mustAskLedger = false;
    const { deliveries, paused, dueIn, trimmed, wait } = await this.fetcher.fetch(
      registration.name,
      count,
      mustAskLedger,
    );
    for (const each of deliveries) if (each.origin !== 'unheld') registration.deliveries.add(each);
    this.heartbeat.hasWorked ||= deliveries.length > 0;
    if (trimmed > 0) {
      this.services.events.emit({
        type: 'dropped',
        ...this.subscription.identity,
        reason: 'trimmed',
        count: trimmed,
      });
    }
    this.paused = paused;
    if (paused) this.ready = false;
    else if (wait === undefined || dueIn === 0) this.ready = true;
    else this.waiter.wait(wait);
    if (dueIn === 0) this.mustAskLedger = true;
    else this.expectDue(dueIn);
    return deliveries;
  }

  private onBeat(paused: boolean, dueIn: number): void {
    // With every slot busy no fetch comes to clear a fault that has passed.
    if ((this.failures === 0 || this.ready) && !this.settler.failure) this.fault = undefined;
    const wasPaused = this.paused;
    this.paused = paused;
    if (paused) this.ready = false;
    if (paused && !wasPaused) this.listener?.changed();
    this.expectDue(wasPaused ? 0 : dueIn);
  }

  /** The ledger has a message for this worker in `dueIn` ms, or none if that is -1. */
  private expectDue(dueIn: number): void {
    if (dueIn > 0 && !this.isClosed) this.dueTimer.fireWithin(dueIn);
    if (dueIn !== 0) return;
    this.mustAskLedger = true;
    this.wake();
  }
}
