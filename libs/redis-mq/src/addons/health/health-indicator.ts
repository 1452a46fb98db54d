import { Inject, Injectable } from '@nestjs/common';
import { type HealthIndicatorResult, HealthIndicatorService } from '@nestjs/terminus';
import { RedisMqAdmin } from '../../admin/redis-mq-admin.js';
import { RedisBroker } from '../../broker/redis-broker.js';
import { Runtime } from '../../broker/runtime.js';
import { within } from '../../support/clock.js';
import { toError } from '../../message/errors.js';
import {
  breaches,
  type HealthCheckOptions,
  readHealthOptions,
  type WatchedQueue,
} from './options.js';

/** A terminus indicator. Provide it in a module that imports `TerminusModule`. */
@Injectable()
export class RedisMqHealthIndicator {
  constructor(
    @Inject(HealthIndicatorService) private readonly indicators: HealthIndicatorService,
    @Inject(Runtime) private readonly runtime: Runtime,
    @Inject(RedisMqAdmin) private readonly admin: RedisMqAdmin,
  ) {}

  /**
   * Down if Redis does not answer in time, a handler of this process cannot read, or a queue is
   * above its limits. A paused handler is named, and is not down.
   */
  async isHealthy<const Key extends string>(
    key: Key,
    options: HealthCheckOptions = {},
  ): Promise<HealthIndicatorResult<Key>> {
    const { timeout, queues } = readHealthOptions(options);
    const asked = this.askRedis(queues).catch((error: unknown) => [toError(error).message]);
    const ofRedis = (await within(timeout, asked)) ?? [`Redis gave no answer within ${timeout} ms`];

    const { handlers } = this.runtime;
    const ofHandlers = handlers.flatMap(({ handler, fault }) =>
      fault ? `${handler} is not reading: ${fault.message}` : [],
    );
    const problems = [...new Set([...ofRedis, ...ofHandlers])];
    const paused = handlers.filter((status) => status.paused).map((status) => status.handler);
    const details: Record<string, unknown> = paused.length > 0 ? { paused } : {};
    const indicator = this.indicators.check(key);
    return problems.length > 0 ? indicator.down({ problems, ...details }) : indicator.up(details);
  }

  private async askRedis(queues: WatchedQueue[]): Promise<string[]> {
    const { broker } = this.runtime;
    // The testing kit has nothing to reach.
    if (broker instanceof RedisBroker) await broker.connections.main.call('ping', []);
    const found = queues.map(async ({ target, limits }) =>
      breaches(await this.admin.inspect(target), limits),
    );
    return (await Promise.all(found)).flat();
  }
}
