import { RedisBroker } from '../../broker/redis-broker.js';
import { Runtime } from '../../broker/runtime.js';
import type { BrokerSettings } from '../../broker/settings.js';
import type { EventLogger } from '../../nest/event-logger.js';
import type { Notifier } from './notifier.js';

/** The library's runtime for one server or client, from when it connects until it is closed. */
export class Session {
  readonly broker: RedisBroker;
  readonly runtime: Runtime;
  private draining: Promise<void> | undefined;

  constructor(
    settings: BrokerSettings,
    private readonly notifier: Notifier,
    private readonly logger: EventLogger,
  ) {
    this.broker = new RedisBroker(settings, notifier.events);
    this.runtime = new Runtime(this.broker, notifier.events, settings);
  }

  /** Every caller waits for the one drain. */
  drain(): Promise<void> {
    return (this.draining ??= this.runtime.drain());
  }

  async close(): Promise<void> {
    await this.drain();
    await this.runtime.close();
    this.logger.flush();
    this.notifier.setStatus('disconnected');
  }
}
