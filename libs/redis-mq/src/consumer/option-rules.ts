import type { Contract } from '../message/contract.js';
import { ConfigurationError } from '../message/errors.js';
import * as rule from '../message/rules.js';
import { positionRule, retentionRule } from '../message/stream-terms.js';
import type {
  AnyHandlerOptions,
  BroadcastHandlerOptions,
  ChannelHandlerOptions,
  CommonHandlerOptions,
  DurableHandlerOptions,
  GroupHandlerOptions,
  HandlerDefaults,
  ListHandlerOptions,
} from './handler-options.js';

const common: rule.Rules<CommonHandlerOptions> = {
  name: rule.text,
  concurrency: rule.integer(1, 10_000),
  timeout: rule.milliseconds(1, rule.MAX_TIMER),
  codec: rule.valueCodec,
  schema: rule.schema,
};

const durable: rule.Rules<DurableHandlerOptions> = {
  ...common,
  attempts: rule.either(rule.integer(1), rule.oneOf(Infinity)),
  backoff: rule.either(rule.milliseconds(0), rule.callback),
  lease: rule.milliseconds(100, rule.MAX_TIMER),
  rateLimit: rule.shape(
    { max: rule.integer(1), per: rule.milliseconds(1, rule.MAX_TIMER) },
    'max',
    'per',
  ),
};

const batch = rule.shape(
  { size: rule.integer(1, 10_000), wait: rule.milliseconds(0, rule.MAX_TIMER) },
  'size',
);

const stream = {
  broadcast: rule.flag,
  from: positionRule,
  codec: rule.streamCodec,
  retention: retentionRule,
  batch,
};

const channel: rule.Rules<ChannelHandlerOptions> = {
  ...common,
  buffer: rule.shape({ messages: rule.integer(1), bytes: rule.integer(1) }),
};

const RULES = {
  group: {
    group: rule.text,
    ...durable,
    ...stream,
    atMostOnce: rule.flag,
    ordered: rule.flag,
    key: rule.callback,
  } satisfies rule.Rules<GroupHandlerOptions>,
  broadcast: { ...common, ...stream } satisfies rule.Rules<BroadcastHandlerOptions>,
  list: {
    ...durable,
    popFrom: rule.oneOf('left', 'right'),
    pollInterval: rule.milliseconds(1, rule.MAX_TIMER),
    batch,
  } satisfies rule.Rules<ListHandlerOptions>,
  delayed: durable,
  channel,
  pattern: channel,
};

/** A way of reading, each with the options that it can honour. */
export type ReadMode = keyof typeof RULES;

const {
  name: _name,
  broadcast: _broadcast,
  key: _key,
  batch: _batch,
  ...defaultRules
} = {
  ...RULES.channel,
  ...RULES.list,
  ...RULES.group,
};

/** The rule for the module's `defaults`. */
export const defaultsRule: rule.Rule = rule.shape<HandlerDefaults>(defaultRules);

export function readHandlerOptions(
  handler: string,
  mode: ReadMode,
  options: unknown,
): AnyHandlerOptions {
  return rule.readOptions<object>(`${handler} (a ${mode} handler)`, options, RULES[mode]);
}

/** The defaults that this way of reading can honour. */
export function selectDefaults(mode: ReadMode, defaults: HandlerDefaults): HandlerDefaults {
  const rules: Record<string, rule.Rule> = RULES[mode];
  return Object.fromEntries(
    Object.entries(defaults).filter(([name, value]) => rules[name]?.read(value, '') !== undefined),
  );
}

/** Refuses options that are each valid but make no sense together. */
export function checkCombination(
  handler: string,
  own: AnyHandlerOptions,
  all: AnyHandlerOptions,
  { key, partitions = 1 }: Contract,
): void {
  const refuse = (reason: string): never => {
    throw new ConfigurationError(`${handler}: ${reason}`);
  };
  if (own.key && !all.ordered) refuse('"key" orders nothing without "ordered: true".');
  if (own.key && own.key !== key && partitions > 1) {
    refuse(
      'order holds within a partition, and the messages of one value of this "key" can be in any. ' +
        'Put "key" on the contract, which picks the partition too, or use a stream with no partitions.',
    );
  }
  if (all.atMostOnce && all.ordered) {
    refuse('"ordered" must know when a message is done, and "atMostOnce" never tells Redis.');
  }
  if (all.atMostOnce && (own.attempts ?? own.backoff) !== undefined) {
    refuse('"atMostOnce" never retries, so it takes no "attempts" or "backoff".');
  }
  if (all.atMostOnce && all.rateLimit) {
    refuse('"rateLimit" makes taken messages wait, and "atMostOnce" cannot give them back.');
  }
  if (all.batch && all.rateLimit && all.batch.size > all.rateLimit.max) {
    refuse(`a batch of ${all.batch.size} can never start under a limit of ${all.rateLimit.max}.`);
  }
}
