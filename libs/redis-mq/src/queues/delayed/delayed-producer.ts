import { type QueueRef, toContract } from '../../message/contract.js';
import { ConfigurationError } from '../../message/errors.js';
import * as rule from '../../support/rules.js';
import {
  readPlan,
  type SendOptions,
  sendRules,
  type TimingOptions,
  timingRules,
} from '../../engine/producer/send-options.js';
import type { CallOrder } from '../../engine/producer/call-order.js';
import type { Sender, SendPlan } from '../../engine/producer/sender.js';

/** Options of `scheduleMany`: `delay` or `at`, and more. */
export type ScheduleManyOptions = SendOptions &
  ({ delay: number; at?: never } | { at: Date | number; delay?: never });

/** Options of `schedule`. */
export type ScheduleOptions = ScheduleManyOptions & {
  /** The newest schedule of an id wins: nothing older runs after it. Default: a new id. */
  id?: string | number | bigint;
};

type AllOptions = SendOptions & TimingOptions;

const manyRules: rule.Rules<AllOptions> = { ...sendRules, ...timingRules };
const oneRules: rule.Rules<AllOptions & { id?: string }> = { ...manyRules, id: rule.identifier };

/** Schedules messages in sorted sets. */
export class DelayedProducer {
  constructor(
    private readonly sender: Sender,
    private readonly sets: {
      readonly order: CallOrder;
      cancel(set: string, id: string, timeLeft: number): Promise<boolean>;
    },
  ) {}

  /** Schedules or reschedules a message, and gives its id once Redis has it. */
  async schedule<Payload>(
    set: QueueRef<'delayed', Payload>,
    payload: NoInfer<Payload>,
    options: ScheduleOptions,
  ): Promise<string> {
    const contract = toContract('delayed', set);
    return (await this.sender.send(contract, payload, planOf(contract.name, options, oneRules)))!;
  }

  /** Schedules messages for one time, in order, and gives their ids. If one payload is refused, none is sent. */
  async scheduleMany<Payload>(
    set: QueueRef<'delayed', Payload>,
    payloads: Iterable<NoInfer<Payload>>,
    options: ScheduleManyOptions,
  ): Promise<string[]> {
    const contract = toContract('delayed', set);
    const plan = planOf(contract.name, options, manyRules);
    return (await this.sender.sendMany(contract, payloads, plan)) as string[];
  }

  /**
   * Removes every waiting message of an id. Gives `true` if the handler will not run, nor retry; `false`
   * if the id is unknown or a worker has it.
   */
  async cancel(set: QueueRef<'delayed'>, id: string | number | bigint): Promise<boolean> {
    const { name } = toContract('delayed', set);
    const member = rule.readValue<string>(`Cancelling in "${name}"`, 'id', id, rule.identifier);
    return await this.sets.order.onId(name, member, 'write', (timeLeft) =>
      this.sets.cancel(name, member, timeLeft),
    );
  }
}

function planOf(set: string, given: unknown, rules: rule.Rules<AllOptions>): SendPlan {
  const owner = `Scheduling in "${set}"`;
  const plan = readPlan(owner, given ?? {}, rules);
  if (!plan.due) throw new ConfigurationError(`${owner}: say when, with "delay" or "at".`);
  return { subject: plan.id, ...plan };
}
