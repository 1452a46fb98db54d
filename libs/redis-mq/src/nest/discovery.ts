import type { AnyHandlerOptions } from '../broker/handler-options.js';
import { resolveSubscription, type Subscription } from '../engine/consumer/subscription.js';
import { ConfigurationError } from '../message/errors.js';
import { flag, isObject, readValue } from '../support/rules.js';
import { type HandlerMetadata, handlersOf } from './handler.decorators.js';
import type { HandlerOverride, ModuleSettings } from './module-options.js';
import type { Host, NestModule } from './nest-internals.js';

/** A decorated method that is to run. */
export interface DiscoveredHandler extends Pick<HandlerMetadata, 'owner' | 'method'> {
  readonly host: Host;
  readonly prototype: object;
  readonly subscription: Subscription;
}

/** Finds the handlers of providers and controllers, and applies the module's options to them. */
export class Discovery {
  /** Of every handler so far, the disabled ones too. */
  private readonly names = new Set<string>();
  /** Modules and instances. Nest 11 can build a module again when a lazy one imports it. */
  private readonly seen = new WeakSet<object>();

  constructor(private readonly settings: ModuleSettings) {}

  /** Refuses an override that names no handler, unless it is for one that is yet to load. */
  atStart(modules: readonly NestModule[]): DiscoveredHandler[] {
    const found = this.find(modules);
    const unknown = this.unusedOverrides().find(
      (name) => !readValue(name, 'lazy', this.overrideOf(name).lazy ?? false, flag),
    );
    if (unknown === undefined) return found;
    throw new ConfigurationError(
      `RedisMqModule: "handlers" names "${unknown}", which is no handler. There are: ${[...this.names].join(', ') || 'none'}. ` +
        'For one in a lazily loaded module, add { lazy: true }.',
    );
  }

  /** The handlers of those modules that `remember` has not been given. */
  find(modules: readonly NestModule[]): DiscoveredHandler[] {
    const found: DiscoveredHandler[] = [];
    for (const [host, prototype] of this.hostsOf(modules)) {
      for (const { owner, method, mode, source: declared, options } of handlersOf(prototype)) {
        const name = options.name ?? `${prototype.constructor.name}.${String(method)}`;
        this.names.add(name);
        if (typeof Reflect.get(prototype, method) !== 'function') {
          throw new ConfigurationError(`${name}: a handler must be a method, not a property.`);
        }
        const { enabled = true, lazy: _, source, ...changes } = this.overrideOf(name);
        if (!readValue(name, 'enabled', enabled, flag)) continue;
        const subscription = resolveSubscription(
          { name, mode, source: redirect(declared, source), options: merge(options, changes) },
          this.settings.defaults,
        );
        found.push({ host, prototype, owner, method, subscription });
      }
    }
    return found;
  }

  /** Call once the handlers of these modules are open, so that a failed load can be repeated. */
  remember(modules: readonly NestModule[]): void {
    for (const module of modules) {
      this.seen.add(module);
      for (const { instance } of membersOf(module)) if (isObject(instance)) this.seen.add(instance);
    }
  }

  /** A misspelt lazy override can show only here: its handler has come, and has none. */
  overrideWarnings(loaded: readonly DiscoveredHandler[]): string[] {
    const bare = loaded
      .map(({ subscription }) => subscription.identity.handler)
      .filter((name) => !Object.hasOwn(this.settings.handlers, name));
    if (bare.length === 0) return [];
    return this.unusedOverrides().map(
      (name) =>
        `"handlers" names "${name}", which is no handler so far. Loaded now, with no override: ${bare.join(', ')}.`,
    );
  }

  private overrideOf(name: string): HandlerOverride {
    const { handlers } = this.settings;
    return Object.hasOwn(handlers, name) ? handlers[name]! : {};
  }

  private unusedOverrides(): string[] {
    return Object.keys(this.settings.handlers).filter((name) => !this.names.has(name));
  }

  /** Each instance once, however many tokens it has. */
  private *hostsOf(modules: readonly NestModule[]): Generator<[Host, object]> {
    const instances = new Set<object>();
    const hosts = modules
      .filter((module) => !this.seen.has(module))
      .flatMap(membersOf)
      // Nest knows the enhancers of a class that it made, and not those of a factory's result.
      .sort((a, b) => Number(a.isNotMetatype) - Number(b.isNotMetatype));
    for (const host of hosts) {
      const { instance } = host;
      if (host.isAlias) continue;
      if (isObject(instance) && (instances.has(instance) || this.seen.has(instance))) continue;
      instances.add(instance);
      // A scoped factory has no instance yet, so only a class as its token can say what it makes.
      const type = (host.isNotMetatype ? host.token : host.metatype) as {
        prototype?: unknown;
      } | null;
      const prototype: unknown =
        host.isNotMetatype && isObject(instance)
          ? Object.getPrototypeOf(instance)
          : type?.prototype;
      if (isObject(prototype)) yield [host, prototype];
    }
  }
}

function membersOf(module: NestModule): Host[] {
  return [...module.providers.values(), ...module.controllers.values()] as Host[];
}

function redirect(declared: unknown, source: HandlerOverride['source']): unknown {
  const contract: unknown = Array.isArray(declared) ? declared[0] : declared;
  const rename = (name: unknown): unknown =>
    typeof name === 'string' && name !== '' && isObject(contract) ? { ...contract, name } : name;
  if (source === undefined) return declared;
  return Array.isArray(source) ? source.map(rename) : rename(source);
}

/** A setting that is missing from the environment leaves the decorator's value. */
function merge(options: AnyHandlerOptions, changes: AnyHandlerOptions): AnyHandlerOptions {
  const set = Object.entries(changes).filter(([, value]) => value !== undefined);
  return { ...options, ...Object.fromEntries(set) };
}
