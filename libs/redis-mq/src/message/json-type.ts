type LeftOut = undefined | symbol | ((...args: never[]) => unknown);

type Unchanged =
  string | number | boolean | null | readonly Unchanged[] | { readonly [name: string]: Unchanged };

/** What JSON gives back for a value inside another. */
type Inner<Value> = unknown extends Value
  ? Value
  : Value extends { toJSON(): infer Plain }
    ? Inner<Plain>
    : Value extends bigint
      ? string
      : Value extends Unchanged
        ? Value
        : Value extends LeftOut | void
          ? undefined
          : Value extends readonly unknown[]
            ? Items<Value>
            : { [Name in keyof Value as KeptName<Name, Value[Name]>]: Inner<Value[Name]> };

/** Only a tuple is mapped, since mapping an array whose items can be that array would never end. */
type Items<List extends readonly unknown[]> = List[number][] extends List
  ? Item<Inner<List[number]>>[]
  : { [At in keyof List]: Item<Inner<List[At]>> };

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
