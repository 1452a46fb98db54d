import { type DurableHandlerOptions, durableRules } from '../engine/consumer/handler-options.js';
import type { ReadMode } from '../engine/consumer/subscription.js';
import { type CodecOption, entryCodecRule } from '../message/codec.js';
import { DURABLE_KINDS, type DurableKind, KINDS } from '../message/kinds.js';
import * as rule from '../support/rules.js';

/** Options of `@OnDeadLetter`. */
export interface DeadLetterHandlerOptions extends Omit<
  DurableHandlerOptions,
  'schema' | 'rateLimit' | 'codec'
> {
  /** Reads the letter's payload. Default: the contract's. */
  codec?: CodecOption;
}

const { schema: _schema, rateLimit: _rateLimit, ...rules } = durableRules;

/** How the dead letters of each kind of queue are read. */
export const deadLetterModes = Object.fromEntries(
  DURABLE_KINDS.map((kind): [DurableKind, ReadMode] => [
    kind,
    {
      kind,
      name: 'dead-letter',
      readsDeadLetters: true,
      rules: KINDS[kind].hasGroups ? { ...rules, codec: entryCodecRule, group: rule.text } : rules,
    },
  ]),
) as Record<DurableKind, ReadMode>;
