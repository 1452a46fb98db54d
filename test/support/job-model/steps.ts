import fc from 'fast-check';

/** A sender's own id, or a number that picks one of the ids that the queue has made in earlier steps. */
export type IdRef = string | number;

export interface Placement {
  delay?: number;
  priority?: number;
  key?: string;
}

export type Call<Id = IdRef> =
  | ({ call: 'add'; id?: Id; ifPending?: 'keep' | 'replace' } & Placement)
  | ({ call: 'addMany'; count: number } & Placement)
  | { call: 'cancel' | 'get'; id: Id }
  | { call: 'result'; id: Id }
  | { call: 'clear' | 'pause' | 'resume' | 'redrive' };

/** A handler ignores its signal until it ends. With `abort`, one that is cancelled waits for it and throws. */
export type Ending = 'return' | 'fail' | 'die' | 'abort';

export type Step =
  /** Calls that are made together, with no await between them. */
  | Call[]
  /** A worker with one slot takes the next job. */
  | 'start'
  /** The number picks one of the handlers that are running. */
  | { end: number; how: Ending }
  /** Redis must load each script again. */
  | 'flush scripts';

/** A delay or a backoff that never ends during a test. */
export const NEVER = 3_600_000;

const weighted = <Value>(...choices: [weight: number, fc.Arbitrary<Value>][]) =>
  fc.oneof(...choices.map(([weight, arbitrary]) => ({ weight, arbitrary })));
const record = <Value>(fields: { [Field in keyof Value]: fc.Arbitrary<Value[Field]> }) =>
  fc.record(fields, { noNullPrototype: true }) as fc.Arbitrary<Value>;
/** Gives no fields three times in four. */
const sometimes = <Value>(...values: Value[]) =>
  weighted<Value | object>([3, fc.constant({})], [1, fc.constantFrom(...values)]);

// There are few ids, so that calls meet on the same job.
const id = weighted<IdRef>([6, fc.constant('a')], [2, fc.constant('b')], [2, fc.nat(2)]);
const placed = (call: fc.Arbitrary<Call>) =>
  fc
    .tuple(
      call,
      sometimes({ delay: NEVER }),
      sometimes({ priority: -1 }, { priority: 1 }),
      sometimes({ key: 'k' }, { key: 'l' }),
    )
    .map((parts): Call => Object.assign({}, ...parts));

const add = fc.constant('add' as const);
const call = weighted<Call>(
  [1, placed(record({ call: add }))],
  [3, placed(record({ call: add, id }))],
  [4, placed(record({ call: add, id, ifPending: fc.constantFrom('replace', 'replace', 'keep') }))],
  [1, placed(record({ call: fc.constant('addMany'), count: fc.integer({ min: 1, max: 3 }) }))],
  [7, record({ call: fc.constantFrom('get', 'cancel', 'result'), id })],
  [4, record({ call: fc.constantFrom('clear', 'redrive', 'resume', 'redrive', 'pause') })],
);

const step = weighted<Step>(
  [9, fc.array(call, { minLength: 1, maxLength: 5 })],
  [6, fc.constant('start')],
  [4, record({ end: fc.nat(2), how: fc.constantFrom('return', 'fail', 'die', 'abort') })],
  [1, fc.constant('flush scripts')],
);

export const scenarios = fc.array(step, { minLength: 1, maxLength: 24, size: 'max' });
