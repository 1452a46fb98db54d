import { type Contract, type QueueKind, toContract } from '../message/contract.js';
import { ConfigurationError, toError } from '../message/errors.js';
import type { HandlerIdentity } from '../message/events.js';
import type { AnyHandlerOptions, HandlerDefaults } from './handler-options.js';
import {
  checkCombination,
  readHandlerOptions,
  type ReadMode,
  selectDefaults,
} from './option-rules.js';

/** What a decorator reads. */
export type SourceKind = QueueKind | 'pattern';

const BUILT_IN = { concurrency: 1, attempts: 10, backoff: 1_000, lease: 30_000 };

/** A handler's options with nothing left to default. */
export type HandlerSettings = AnyHandlerOptions &
  Required<Pick<AnyHandlerOptions, keyof typeof BUILT_IN>>;

/** What one handler reads and how, checked and complete. */
export interface Subscription {
  readonly identity: HandlerIdentity & { kind: QueueKind };
  readonly mode: ReadMode;
  /** One, except for lists in priority order. */
  readonly contracts: readonly [Contract, ...Contract[]];
  readonly settings: HandlerSettings;
}

/** A handler as its author declared it. */
export interface HandlerDeclaration {
  name: string;
  kind: SourceKind;
  /** A name, a contract or, for lists, an array of them. */
  source: unknown;
  options: AnyHandlerOptions;
}

/** Checks a declaration and fills it in: its own options, then its contract's, then `defaults`. */
export function resolveSubscription(
  { name, kind, source, options }: HandlerDeclaration,
  defaults: HandlerDefaults = {},
): Subscription {
  const queueKind = kind === 'pattern' ? 'channel' : kind;
  const contracts = readContracts(name, queueKind, source);
  const mode = kind === 'stream' ? streamMode(name, options, defaults) : kind;
  const own = readHandlerOptions(name, mode, options);
  const { schema, codec, retention } = contracts[0];
  const declared = Object.entries({ schema, codec, retention }).filter(
    ([, value]) => value !== undefined,
  );
  const settings: HandlerSettings = {
    ...BUILT_IN,
    ...selectDefaults(mode, defaults),
    ...Object.fromEntries(declared),
    ...own,
  };
  checkCombination(name, own, settings, contracts[0]);
  if (settings.atMostOnce) settings.attempts = 1;

  const label = contracts.map((contract) => contract.name).join(',');
  const identity = { handler: name, source: label, group: settings.group, kind: queueKind };
  return { identity, mode, contracts, settings };
}

function readContracts(name: string, kind: QueueKind, source: unknown): Subscription['contracts'] {
  try {
    const sources: unknown[] = kind === 'list' && Array.isArray(source) ? source : [source];
    const [first, ...others] = sources.map((each) => toContract(kind, each));
    if (!first) throw new Error('Name at least one list.');
    if (new Set([first, ...others].map((each) => each.name)).size < sources.length) {
      throw new Error('Name each list once.');
    }
    if (others.some(({ codec, schema }) => codec !== first.codec || schema !== first.schema)) {
      throw new Error('Lists that share a handler must have the same codec and schema.');
    }
    return [first, ...others];
  } catch (error) {
    throw new ConfigurationError(`${name}: ${toError(error).message}`);
  }
}

function streamMode(name: string, options: AnyHandlerOptions, defaults: HandlerDefaults): ReadMode {
  const isBroadcast = String(options.broadcast) === 'true';
  if (isBroadcast && options.group === undefined) return 'broadcast';
  if (!isBroadcast && (options.group ?? defaults.group) !== undefined) return 'group';
  throw new ConfigurationError(
    `${name}: a stream handler needs either { group: 'name' }, to share the entries among ` +
      'workers, or { broadcast: true }, to get every entry in every instance.',
  );
}
