import { runInSteps } from '../../redis/queue-key.js';
import { monotonicTime } from '../../support/real-time.js';
import type { HandlerSettings } from '../consumer/subscription.js';
import type { Fetcher } from './fetcher.js';
import * as lua from './lua.generated.js';
import type { Registration } from './registration.js';

const IDLE_INTERVAL = 5_000;

/** A worker's housekeeping. It can take long, so it runs beside its heartbeats and not between them. */
export class Housekeeper {
  /** Set by the source when it fetches messages; an idle worker has less to do. */
  hasWorked = false;
  private tidiedAt = -Infinity;
  private auditedAt = monotonicTime();
  private running: Promise<void> | undefined;

  constructor(
    private readonly fetcher: Fetcher,
    private readonly registration: Registration,
    private readonly settings: HandlerSettings,
    private readonly listener: {
      recovered(count: number): void;
      discarded(count: number): void;
      failed(error: unknown): void;
    },
  ) {}

  get isRunning(): boolean {
    return this.running !== undefined;
  }

  /** Starts the tasks that are due, unless some are under way. Never rejects. */
  run(mayAdopt: boolean): Promise<void> {
    return (this.running ??= this.tidy(mayAdopt)
      .catch((error: unknown) => this.listener.failed(error))
      .finally(() => (this.running = undefined)));
  }

  private async tidy(mayAdopt: boolean): Promise<void> {
    const now = monotonicTime();
    const { registration, fetcher, listener } = this;
    const { lease, deadLetterRetention } = this.settings;
    if (now - this.auditedAt > lease / 3) {
      this.auditedAt = now;
      await registration.audit();
    }
    if (!this.hasWorked && now - this.tidiedAt < Math.min(IDLE_INTERVAL, lease / 2)) return;
    this.hasWorked = false;
    this.tidiedAt = now;
    if (deadLetterRetention) {
      const { maxAge = '', maxLength = '' } = deadLetterRetention;
      listener.discarded(
        await runInSteps(() => fetcher.ledger.run(lua.discardDead, [maxAge, maxLength])),
      );
    }
    if (fetcher.tidy) listener.recovered(await registration.act(() => fetcher.tidy!(mayAdopt)));
  }
}
