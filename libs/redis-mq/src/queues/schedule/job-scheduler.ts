import { type SendOptions, sendRules } from '../../engine/producer/send-options.js';
import { Sender, type SenderDependencies, type SendPlan } from '../../engine/producer/sender.js';
import { toContract } from '../../message/contract.js';
import { Chain } from '../../message/middleware.js';
import * as rule from '../../support/rules.js';
import { JOB, labelRule, priorityRule } from '../job/job-format.js';
import type { JobRef } from '../job/job-options.js';
import type { AddedJob, AddJobsOptions, JobId } from '../job/job-producer.js';
import { Calendar } from './calendar.js';
import { type SchedulePolicy, scheduleRules, type ScheduleTiming } from './schedule-options.js';
import {
  identify,
  type ListSchedulesOptions,
  listRules,
  listSchedules,
  refuseUnknown,
} from './schedule-queries.js';
import {
  type OutgoingSchedule,
  present,
  type Schedule,
  type SchedulePage,
  type ScheduleStore,
} from './schedule.js';

/** A schedule to set. Its payload, key, priority and headers go into each of its jobs. */
export type ScheduleDefinition<Payload = unknown> = ScheduleTiming &
  SchedulePolicy &
  Pick<AddJobsOptions, 'key' | 'priority'> &
  Omit<SendOptions, 'ttl'> &
  (undefined extends Payload ? { payload?: Payload } : { payload: Payload });

const definitionRules: rule.Rules<ScheduleDefinition> = {
  ...scheduleRules,
  payload: { expects: 'a payload', read: () => true },
  key: labelRule,
  priority: priorityRule,
  codec: sendRules.codec,
  headers: sendRules.headers,
};

/** Keeps schedules in Redis. The handlers of a job make the jobs of its schedules. */
export class JobScheduler {
  private readonly sender: Sender;

  constructor(
    private readonly store: ScheduleStore,
    { clock, maxMessageSize, sendTimeout }: SenderDependencies,
  ) {
    // With no middleware, or every occurrence for years would join the trace of this call.
    const aroundSends: SenderDependencies['aroundSends'] = new Chain();
    this.sender = new Sender(store, { clock, maxMessageSize, sendTimeout, aroundSends });
  }

  /**
   * Creates or changes a schedule, which stays until it is removed. Repeating the call neither shifts nor
   * doubles it. A new timing counts from now, and a pause stays.
   */
  async set<Payload>(
    job: JobRef<Payload>,
    id: JobId,
    schedule: NoInfer<ScheduleDefinition<Payload>>,
  ): Promise<void> {
    const [contract, checked] = identify(job, id);
    const owner = `The schedule "${checked}" of "${contract.name}"`;
    const options: ScheduleDefinition = rule.readOptions(owner, schedule, definitionRules);
    const { missed, overlap, priority, key, codec, headers } = options;
    const timing = Calendar.of(`${owner}: `, options).text;
    const plan = { key, codec, headers } as SendPlan;
    const own: Pick<OutgoingSchedule, 'schedule'> = {
      schedule: { id: checked, timing, missed, overlap, priority },
    };
    const { payload = contract.schema ? undefined : null } = schedule as ScheduleDefinition;
    await this.sender.send(contract, payload, { ...plan, ...own }, JOB);
  }

  /** One schedule, or `undefined` if there is none. A declared one needs only its name. */
  async get<Payload>(job: JobRef<Payload>, id?: JobId): Promise<Schedule<Payload> | undefined> {
    const [contract, checked] = identify(job, id ?? toContract('job', job).name);
    const { now, schedules } = await this.store.list(contract.name, checked, 1);
    return schedules[0]?.id === checked ? present(contract, schedules[0], now) : undefined;
  }

  /** A page of the schedules of one job or, with none, of all. */
  async list<Payload>(
    job?: JobRef<Payload>,
    options: ListSchedulesOptions = {},
  ): Promise<SchedulePage<Payload>> {
    const page = rule.readOptions('Listing schedules', options, listRules);
    return await listSchedules(this.store, job, page);
  }

  /** Ends a schedule, and gives whether it existed. Jobs that it has made stay. */
  async remove(job: JobRef, id: JobId): Promise<boolean> {
    const [{ name }, checked] = identify(job, id);
    return await this.store.remove(name, checked);
  }

  /**
   * Makes one more occurrence, now, even during a pause. Where `overlap` forbids that, it gives the
   * unfinished job with `added: false`. A declared schedule needs only its name.
   */
  async trigger(job: JobRef, id?: JobId): Promise<AddedJob> {
    const [{ name }, checked] = identify(job, id ?? toContract('job', job).name);
    return (await this.store.trigger(name, checked)) ?? refuseUnknown(name, checked);
  }
}
