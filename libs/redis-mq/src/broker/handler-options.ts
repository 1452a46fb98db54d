import { type JobHandlerOptions, jobMode } from '../queues/job/job-options.js';
import { type ListHandlerOptions, listMode } from '../queues/list/list-options.js';
import { type ChannelHandlerOptions, channelMode } from '../queues/pubsub/channel-options.js';
import { type GroupHandlerOptions, groupMode } from '../queues/stream/stream-options.js';
import * as rule from '../support/rules.js';

/** Every handler option, whatever the source. */
export interface AnyHandlerOptions
  extends
    Partial<Omit<GroupHandlerOptions, 'broadcast'>>,
    Omit<ListHandlerOptions, 'codec'>,
    Omit<JobHandlerOptions, 'codec'>,
    Omit<ChannelHandlerOptions, 'codec'> {
  broadcast?: boolean;
}

const OWN_ONLY = ['name', 'broadcast', 'key', 'batch'] as const;

/** Options for every handler that they apply to. */
export type HandlerDefaults = Omit<AnyHandlerOptions, (typeof OWN_ONLY)[number]>;

const rules = { ...channelMode.rules, ...listMode.rules, ...jobMode.rules, ...groupMode.rules };
for (const option of OWN_ONLY) delete rules[option];

/** The rule for the module's `defaults`. */
export const defaultsRule: rule.Rule = rule.shape(rules);
