import { hash } from 'node:crypto';
import { WRITE_OUTAGE } from './errors.js';

/** The state of the server that a script is run for. Lua reads each with `require`. */
interface Conditions {
  /** Redis has refused the script at maxmemory. One that asks runs all the same, and must hold back itself. */
  readonly oom: boolean;
  /** Redis takes no writes. Otherwise a `no-writes` script that asks has leave to write. */
  readonly 'read-only': boolean;
  /** The longest reply that Redis sends. */
  readonly 'reply-limit': number | false;
}

const USUAL: Conditions = { oom: false, 'read-only': false, 'reply-limit': false };

/** A Lua file with all that it requires, as the build links it. */
interface Linked {
  readonly shebang: string;
  /** The conditions that it asks about. */
  readonly conditions: readonly (keyof Conditions)[];
  readonly code: string;
}

/** A script or, where each kind of queue completes it in its own way, one for each. */
export type Lua = Script | Readonly<Record<string, Script>>;

/** A linked script, for one state of the server. */
export class Script {
  private readonly variants = new Map<string, Script>();
  private digest: string | undefined;

  constructor(
    private readonly linked: Linked,
    private readonly conditions: Conditions = USUAL,
  ) {}

  /** A replica refuses such a script. */
  get mayWrite(): boolean {
    return !this.isRead || (this.asks('read-only') && !this.conditions['read-only']);
  }

  get source(): string {
    const { oom, 'read-only': isReadOnly, 'reply-limit': replyLimit } = this.conditions;
    const hasLeave = this.isRead ? this.mayWrite : oom;
    return [
      hasLeave ? '#!lua flags=allow-oom' : this.linked.shebang,
      `local server__oom, server__readOnly, server__replyLimit = ${oom}, ${isReadOnly}, ${replyLimit}`,
      this.linked.code,
    ].join('\n');
  }

  get sha(): string {
    return (this.digest ??= hash('sha1', this.source));
  }

  /** The variant to run after Redis has refused this one with `code`, if there is one. */
  after(code: string): Script | undefined {
    const takesNoWrites = code === 'READONLY' || WRITE_OUTAGE.test(code);
    const condition = code === 'OOM' ? 'oom' : this.isRead && takesNoWrites && 'read-only';
    if (!condition || !this.asks(condition) || this.conditions[condition]) return undefined;
    return this.variant(condition, () => this.linked, { [condition]: true });
  }

  /** The variant whose reply passes through the function that the script `withhold` gives. */
  within(limit: number, withhold: Script): Script {
    const call = ({ code }: Linked): string => `(function()\n${code}\nend)()`;
    const wrap = (): Linked => ({
      ...this.linked,
      code: `return ${call(withhold.linked)}(${call(this.linked)})`,
    });
    return this.variant(String(limit), wrap, { 'reply-limit': limit });
  }

  private get isRead(): boolean {
    return this.linked.shebang.includes('no-writes');
  }

  private asks(condition: keyof Conditions): boolean {
    return this.linked.conditions.includes(condition);
  }

  private variant(name: string, linked: () => Linked, changes: Partial<Conditions>): Script {
    if (!this.variants.has(name))
      this.variants.set(name, new Script(linked(), { ...this.conditions, ...changes }));
    return this.variants.get(name)!;
  }
}
