import type {
  Guarantees,
  Outcome,
  Settlement,
  Source,
  SourceListener,
} from '../consumer/source.js';
import type { Subscription } from '../consumer/subscription.js';
import { Alarm, within } from '../message/clock.js';
import { ConfigurationError, toError } from '../message/errors.js';
import type { EventBus } from '../message/events.js';
import type { Connections } from '../redis/connections.js';
import { isPassing, isRefusal, retryDelay } from '../redis/faults.js';
import type { Presence } from '../redis/presence.js';
import { Waiter } from '../redis/waiter.js';
import { explain, explainWrongType } from '../redis/wrong-type.js';
import { Membership } from './membership.js';
import { Patrol } from './patrol.js';
import type { Loan, Reader } from './reader.js';
import { Settler } from './settler.js';

/** A worker that holds nothing has nothing to wait long for. */
const IDLE_GOODBYE = 2_000;

/** What a durable source needs from its process. */
export interface Surroundings {
  /** The same for every list or partition of one handler. */
  readonly worker: string;
  readonly connections: Connections;
  readonly presence: Presence;
  readonly events: EventBus;
  /** Called each time the worker joins, so that the catalog too recovers from a flush. */
  onJoin(): void;
}

/** A source whose messages stay in Redis until they are settled: a group, a list or a delayed set. */
export class DurableSource implements Source {
  readonly scope: string;
  readonly guarantees: Guarantees;
  ready = false;
  paused = false;
  fault: Error | undefined;

  private readonly membership: Membership;
  private readonly settler: Settler;
  private readonly patrol: Patrol;
  private readonly waiter: Waiter;
  private readonly dueAlarm = new Alarm(() => this.wake(true));
  private listener: SourceListener | undefined;
  private mustAskLedger = true;
  private failures = 0;
  private isClosed = false;

  constructor(
    private readonly reader: Reader,
    private readonly subscription: Subscription,
    private readonly surroundings: Surroundings,
  ) {
    const { connections, presence, events } = surroundings;
    const { identity, settings } = subscription;
    const { lease, atMostOnce } = settings;
    const failed = (error: Error): void => void this.report(error);
    this.scope = reader.ledger.prefix;
    this.guarantees = { redelivery: !atMostOnce, deadLetters: true, prefetch: !atMostOnce };
    this.waiter = new Waiter(connections, reader.ledger.key, () => this.wake(false));
    this.membership = new Membership(
      surroundings.worker,
      reader,
      presence,
      { lease, handler: identity.handler },
      {
        joined: () => (surroundings.onJoin(), this.wake(true)),
        lost: (loans) => this.listener?.lost(loans),
      },
    );
    this.settler = new Settler(reader.ledger, this.membership, {
      due: (dueIn) => this.expectDue(dueIn),
      failed,
    });
    this.patrol = new Patrol(reader, this.membership, presence, lease, {
      beat: (paused, dueIn) => this.onBeat(paused, dueIn),
      recovered: (count) => (
        events.emit({ type: 'recovered', ...identity, count }),
        this.wake(true)
      ),
      failed,
    });
  }

  async open(listener: SourceListener): Promise<void> {
    const { ledger } = this.reader;
    this.listener = listener;
    try {
      const type = String(await ledger.link.call<Buffer>('type', [ledger.key]));
      const { redisType } = ledger.structure;
      if (type !== 'none' && type !== redisType)
        throw await explainWrongType(ledger.link, ledger.key, redisType);
      await this.membership.audit();
    } catch (error) {
      if (!isPassing(error)) {
        throw new ConfigurationError(
          `${this.subscription.identity.handler}: ${toError(error).message}`,
        );
      }
    }
    await this.patrol.round();
    this.wake(true);
  }

  async take(count: number): Promise<Loan[]> {
    this.ready = false;
    try {
      await this.settler.catchUp();
      const loans = await this.membership.borrow(() => this.borrow(count));
      this.failures = 0;
      this.fault = undefined;
      return loans;
    } catch (error) {
      this.mustAskLedger = true;
      this.ready = false;
      this.waiter.wait(retryDelay(this.failures++));
      await this.report(toError(error));
      return [];
    }
  }

  ack(loan: Loan): void {
    this.settler.ack(loan);
  }

  settle(loan: Loan, outcome: Outcome): Promise<Settlement> {
    if (outcome.type === 'hand-back') this.mustAskLedger = true;
    return this.settler.settle(loan, outcome);
  }

  flush(): Promise<void> {
    return this.settler.flush();
  }

  async close(limit: number): Promise<void> {
    this.isClosed = true;
    this.ready = false;
    this.waiter.close();
    this.dueAlarm.clear();
    this.patrol.stop();
    // If this fails, the others find the worker gone and recover what it held.
    const patience = this.membership.loans.size > 0 ? limit : Math.min(limit, IDLE_GOODBYE);
    await within(patience, this.leave()).catch(() => {});
    this.settler.close();
  }

  private async leave(): Promise<void> {
    if (!this.membership.hasJoined) return;
    await this.settler.flush();
    await this.reader.ledger.run('leave', this.membership.name);
  }

  private async borrow(count: number): Promise<Loan[]> {
    if (this.isClosed) return [];
    const { mustAskLedger } = this;
    this.mustAskLedger = false;
    const haul = await this.reader.take(this.membership.name, count, mustAskLedger);
    for (const loan of haul.loans) if (loan.origin !== 'unheld') this.membership.loans.add(loan);
    this.patrol.hasWorked ||= haul.loans.length > 0;
    if (haul.trimmed > 0) {
      const { identity } = this.subscription;
      this.surroundings.events.emit({
        type: 'dropped',
        ...identity,
        reason: 'trimmed',
        count: haul.trimmed,
      });
    }
    this.paused = haul.paused;
    if (haul.paused) this.ready = false;
    else if (haul.wait === undefined || haul.dueIn === 0) this.ready = true;
    else this.waiter.wait(haul.wait);
    if (haul.dueIn === 0) this.mustAskLedger = true;
    else this.expectDue(haul.dueIn);
    return haul.loans;
  }

  private onBeat(paused: boolean, dueIn: number): void {
    // With every slot busy no take comes to clear a fault that has passed.
    if ((this.failures === 0 || this.ready) && !this.settler.failure) this.fault = undefined;
    const wasPaused = this.paused;
    this.paused = paused;
    if (paused) this.ready = false;
    if (paused && !wasPaused) this.listener?.changed();
    if (wasPaused) this.wake(true);
    this.expectDue(dueIn);
  }

  private expectDue(dueIn: number): void {
    if (dueIn === 0) this.wake(true);
    else if (dueIn > 0 && !this.isClosed) this.dueAlarm.ringWithin(dueIn);
  }

  private wake(forLedger: boolean): void {
    this.mustAskLedger ||= forLedger;
    if (this.isClosed || this.paused) return;
    this.ready = true;
    this.listener?.changed();
  }

  private async report(error: Error): Promise<void> {
    // The membership mends these by itself, on the next call.
    if (isRefusal(error, 'UNREGISTERED', 'NOGROUP')) return;
    const { link, key, structure } = this.reader.ledger;
    this.fault = await explain(error, link, key, structure.redisType);
    this.surroundings.connections.reportFault(this.subscription.identity.handler, this.fault);
  }
}
