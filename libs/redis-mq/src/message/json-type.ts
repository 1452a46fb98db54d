type LeftOut = undefined | symbol | ((...args: never[]) => unknown);

/** What JSON gives back for a value inside another. */
type Inner<Value> = unknown extends Value
  ? Value
  : Value extends { toJSON(): infer Plain }
    ? Inner<Plain>
    : Value extends bigint
      ? string
      : Value extends string | number | boolean | null
        ? Value
        : Value extends LeftOut | void
          ? undefined
          : Value extends readonly unknown[]
            ? { [At in keyof Value]: Item<Inner<Value[At]>> }
            : { [Name in keyof Value as KeptName<Name, Value[Name]>]: Inner<Value[Name]> };

type Item<Value> = unknown extends Value ? Value : Value extends undefined ? null : Value;

type KeptName<Name, Value> = unknown extends Value
  ? Exclude<Name, symbol>
  : [Value] extends [LeftOut]
    ? never
    : Exclude<Name, symbol>;

/**
 * What comes back when a result or a progress value is stored: a `Date` or a `bigint` is a string, and methods are left out.
 * Bytes are a `Buffer`, unless they are inside another value.
 */
export type Json<Value> = unknown extends Value
  ? Value
  : Value extends Uint8Array
    ? Buffer
    : Value extends void
      ? Value
      : Inner<Value>;
