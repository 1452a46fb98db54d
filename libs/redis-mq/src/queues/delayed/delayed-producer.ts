import { type QueueRef, toContract } from '../../message/contract.js';
import { ConfigurationError } from '../../message/errors.js';
import * as rule from '../../support/rules.js';
import {
  dueOf,
  type SendOptions,
  sendRules,
  type TimingOptions,
  timingRules,
} from '../../engine/producer/send-options.js';
import type { Sender, SendPlan } from '../../engine/producer/sender.js';

/** Options of `schedule`: `delay` or `at`, and more. */
export type ScheduleOptions = SendOptions & {
  /** The newest schedule of an id wins: nothing older runs after it. Default: a new id. */
  id?: string | number | bigint;
} & ({ delay: number; at?: never } | { at: Date | number; delay?: never });

type AllOptions = SendOptions & TimingOptions & { id?: string };

const rules: rule.Rules<AllOptions> = { ...sendRules, ...timingRules, id: rule.identifier };

/** Schedules messages in sorted sets. */
export class DelayedProducer {
  constructor(
    private readonly sender: Sender,
    private readonly sets: { cancel(set: string, id: string): Promise<boolean> },
  ) {}

  /** Schedules or reschedules a message, and gives its id once Redis has it. */
  async schedule<Payload>(
    set: QueueRef<'delayed', Payload>,
    payload: NoInfer<Payload>,
    options: ScheduleOptions,
  ): Promise<string> {
    const contract = toContract('delayed', set);
    const owner = `Scheduling in "${contract.name}"`;
    const { delay, at, ...plan } = rule.readOptions<AllOptions>(owner, options ?? {}, rules);
    const due = dueOf(owner, { delay, at });
    if (!due) throw new ConfigurationError(`${owner}: say when, with "delay" or "at".`);
    return (await this.sender.send(contract, payload, { ...(plan as SendPlan), due }))!;
  }

  /** Gives `true` if the handler will not run, nor retry; `false` if the id is unknown or a worker has it. */
  async cancel(set: QueueRef<'delayed'>, id: string | number | bigint): Promise<boolean> {
    const { name } = toContract('delayed', set);
    const member = rule.readValue<string>(`Cancelling in "${name}"`, 'id', id, rule.identifier);
    return await this.sets.cancel(name, member);
  }
}
