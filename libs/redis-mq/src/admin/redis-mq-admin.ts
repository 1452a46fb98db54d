import type { HandlerQueues } from '../broker/broker.js';
import { requireRedis } from '../broker/redis-broker.js';
import { anyExists, groupsOf, type Queue, type QueueStats, sumOf } from '../engine/ledger/queue.js';
import type { QueueRef } from '../message/contract.js';
import { ConfigurationError } from '../message/errors.js';
import { KINDS } from '../message/kinds.js';
import { labelRule } from '../queues/job/job-format.js';
import type { AddedJob, JobId } from '../queues/job/job-producer.js';
import {
  identify,
  type ListSchedulesOptions,
  listRules,
  listSchedules,
  refuseUnknown,
  triggerSchedule,
} from '../queues/schedule/schedule-queries.js';
import type { SchedulePage } from '../queues/schedule/schedule.js';
import * as rule from '../support/rules.js';
import {
  DeadLetterOperations,
  type ProgressOptions,
  progressRules,
} from './dead-letter-operations.js';
import { pageRules } from './message-operations.js';
import { inspect, inspectAll, type QueueReport } from './overview.js';
import { readTarget, type ScheduleTarget, type Target, type ViewTarget } from './target.js';

/** How many jobs of one key are due and have no worker. */
export interface KeyBacklog {
  key: string;
  waiting: number;
}

type PauseTarget = Target | ScheduleTarget | { handler: string };

/** Inspects and repairs queues. Inspecting never consumes a message. */
export class RedisMqAdmin extends DeadLetterOperations {
  /** How many messages are in each state. */
  async stats(target: Target): Promise<QueueStats> {
    const parts = await this.broker.order.readAll(readTarget(target).name, async () =>
      Promise.all((await this.queuesOf(target)).map((queue) => queue.stats())),
    );
    const sum = (state: keyof QueueStats): number => sumOf(parts, (part) => part[state]);
    return {
      waiting: sum('waiting'),
      active: sum('active'),
      retrying: sum('retrying'),
      dead: sum('dead'),
    };
  }

  /** How one queue is doing: backlog and its age, workers, throughput and more. */
  async inspect(target: ViewTarget): Promise<QueueReport> {
    const redis = requireRedis(this.broker, 'RedisMqAdmin.inspect');
    const address = readTarget(target, { needsGroup: false });
    return await redis.order.readAll(address.name, () => inspect(redis, address));
  }

  /**
   * `inspect` for every queue that this library has sent to or read, and every group of those
   * streams. `withHandler` leaves out those that were only sent to.
   */
  async queues({ withHandler = false }: { withHandler?: boolean } = {}): Promise<QueueReport[]> {
    return await inspectAll(
      requireRedis(this.broker, 'RedisMqAdmin.queues'),
      withHandler ? 'handled' : 'all',
    );
  }

  /**
   * Cancels the jobs of an id, as `JobProducer.cancel` does. With the `serial` that `browse` or `find` gave, it cancels
   * only that job, and no other that has the id or has taken it since.
   */
  async cancel(
    target: { job: QueueRef<'job'> },
    id: JobId,
    options: { serial?: string } = {},
  ): Promise<boolean> {
    const name = readJobName('cancel', target);
    const checked = rule.readValue<string>('cancel', 'id', id, labelRule);
    const { serial } = rule.readOptions<typeof options>('cancel', options, { serial: rule.text });
    return await this.broker.order.onId(name, checked, 'write', (timeLeft) =>
      this.broker.jobs.cancel(name, checked, serial, timeLeft),
    );
  }

  /** The keys that have the most jobs waiting, most first. It counts every key, in steps. Default `limit`: 10. */
  async busiestKeys(
    target: { job: QueueRef<'job'> },
    options: { limit?: number } = {},
  ): Promise<KeyBacklog[]> {
    const name = readJobName('busiestKeys', target);
    const { limit = 10 } = rule.readOptions<typeof options>('busiestKeys', options, {
      limit: pageRules.limit,
    });
    return [...(await this.broker.order.readAll(name, () => this.broker.jobs.countByKey(name)))]
      .sort(([, a], [, b]) => b - a)
      .slice(0, limit)
      .map(([key, waiting]) => ({ key, waiting }));
  }

  /** A page of the schedules of one `job`, or of all, with their next run and last outcome. */
  async schedules(
    options: ListSchedulesOptions & { job?: QueueRef<'job'> } = {},
  ): Promise<SchedulePage> {
    const { job, ...page } = options;
    return await listSchedules(this.broker, job, rule.readOptions('schedules', page, listRules));
  }

  /** Runs a schedule now, as `JobScheduler.trigger` does. */
  async trigger({ schedule, job = String(schedule) }: ScheduleTarget): Promise<AddedJob> {
    return await triggerSchedule(this.broker, job, schedule);
  }

  /**
   * Deletes the messages that wait, for a worker, their time or a retry, and gives how many. Those that are
   * running or dead stay. A group skips its entries, which stay for other groups, as do the stream's delayed sends.
   * It deletes at most as many as waited when it began, which can include some that other processes send meanwhile. The waiters of a
   * cleared job get `JobNotFoundError`.
   */
  async clear(target: Target, options: ProgressOptions = {}): Promise<number> {
    const { onProgress } = rule.readOptions('clear', options, progressRules);
    return await this.broker.order.changeAll(readTarget(target).name, async () => {
      const queues = await this.queuesOf(target);
      await refuseMisspelt(target, queues);
      let total = 0;
      for (const queue of queues) {
        await queue.clear((count) => {
          total += count;
          onProgress?.(total);
        });
      }
      return total;
    });
  }

  /**
   * Deletes a queue with every key of the library for it, and gives whether it existed. Of a stream, it deletes
   * the group if one is named, and otherwise all. Unless forced, it refuses a queue with live workers, unfinished
   * messages, dead letters or schedules. A handler that still runs, or a send, makes the queue anew.
   */
  async remove(target: ViewTarget, options: { force?: boolean } = {}): Promise<boolean> {
    const { force = false } = rule.readOptions<typeof options>('remove', options, {
      force: rule.flag,
    });
    const address = readTarget(target, { needsGroup: false });
    const { kind, name } = address;
    return await this.broker.order.changeAll(name, async () => {
      const { schedules } = this.broker;
      if (!force && KINDS[kind].hasSchedules && (await schedules.list(name, '', 0)).next)
        throw new ConfigurationError(
          `"${name}" has schedules. To remove it all the same, force it.`,
        );
      return await this.broker.remove(address, force);
    });
  }

  /**
   * Stops the handlers of a queue in every process, within a second, until `resume`. Running
   * messages finish. A handler's name stands for all the queues that it reads. A schedule makes no jobs
   * while it is paused, and does not catch up on them. Pausing the job or handler of a declared schedule
   * pauses that schedule too.
   */
  pause(target: PauseTarget): Promise<void> {
    return this.setPaused(target, true);
  }

  /** Ends a pause. That of a declared schedule ends whether you name the schedule, its job or its handler. */
  resume(target: PauseTarget): Promise<void> {
    return this.setPaused(target, false);
  }

  private async setPaused(target: PauseTarget, paused: boolean): Promise<void> {
    const { order } = this.broker;
    if (rule.isObject(target) && 'schedule' in target) {
      const { schedule, job = String(schedule) } = target as ScheduleTarget;
      const [{ name }, id] = identify(job, schedule);
      return await order.changeAll(name, () => this.setSchedulePaused(name, id, paused));
    }
    const handler = rule.isObject(target) && 'handler' in target ? target.handler : undefined;
    // The handler's queues are not known yet, so this call is ordered only against others that name the handler.
    if (handler !== undefined)
      return await order.changeAll(`handler ${handler}`, () =>
        this.setHandlerPaused(handler, paused),
      );
    await order.changeAll(readTarget(target).name, () =>
      this.setQueuePaused(target as Target, paused),
    );
  }

  private async setQueuePaused(target: Target, paused: boolean): Promise<void> {
    const { kind, name } = readTarget(target);
    const queues = await this.queuesOf(target);
    if (paused) await refuseMisspelt(target, queues);
    const wasPaused = await this.setAllPaused(
      { queues, jobs: KINDS[kind].hasSchedules ? [name] : [] },
      paused,
    );
    // A pause can always be ended, whatever has become of its queue.
    if (!paused && !wasPaused) await refuseMisspelt(target, queues);
  }

  private async setHandlerPaused(handler: string, paused: boolean): Promise<void> {
    const found = await this.broker.queuesOfHandler(handler);
    if (found.queues.length === 0) {
      throw new ConfigurationError(
        `No group, list, delayed set or job is read by a handler named "${handler}".`,
      );
    }
    await this.setAllPaused(found, paused);
  }

  private async setSchedulePaused(job: string, id: string, paused: boolean): Promise<void> {
    // A declared schedule may have been paused by way of its job.
    if (!paused && id === job && (await this.hasDeclaredSchedule(job)))
      return await this.setQueuePaused({ job }, false);
    if (!(await this.broker.schedules.setPaused(job, id, paused))) refuseUnknown(job, id);
  }

  /** A declared schedule has the name of its job as its id, but so may one that `JobScheduler` has set. */
  private async hasDeclaredSchedule(job: string): Promise<boolean> {
    const [first] = (await this.broker.schedules.list(job, job, 1)).schedules;
    return first?.id === job && Boolean(first.declared);
  }

  /** Gives whether any of the queues was paused before. */
  private async setAllPaused({ queues, jobs }: HandlerQueues, paused: boolean): Promise<boolean> {
    const werePaused = await Promise.all(queues.map((queue) => queue.setPaused(paused)));
    // The schedule comes second, since its ticker would pause it again while its job is paused.
    for (const job of jobs)
      if (await this.hasDeclaredSchedule(job))
        await this.broker.schedules.setPaused(job, job, paused);
    return werePaused.includes(true);
  }
}

function readJobName(method: string, target: { job: QueueRef<'job'> }): string {
  const { name } = readTarget(target);
  if (target.job === undefined) throw new ConfigurationError(`${method} takes { job }.`);
  return name;
}

/** Refuses a queue or group that does not exist, since the caller would otherwise think that the call had worked. */
async function refuseMisspelt(target: Target, queues: Queue[]): Promise<void> {
  const { name, group } = readTarget(target);
  const isContract = Object.values(target).some(rule.isObject);
  if (!isContract && !(await anyExists(queues))) {
    throw new ConfigurationError(`Nothing has sent to or read "${name}". Check the name.`);
  }
  const groups = await groupsOf(queues);
  if (groups.length === 0 || groups.includes(group!)) return;
  throw new ConfigurationError(
    `The stream "${name}" has no group "${group}", only: ${groups.join(', ')}.`,
  );
}
