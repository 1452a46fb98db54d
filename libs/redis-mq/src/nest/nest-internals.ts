import {
  type ArgumentsHost,
  type CanActivate,
  type ExecutionContext,
  type NestInterceptor,
  type PipeTransform,
  Scope,
  type Type,
} from '@nestjs/common';
import {
  type ApplicationConfig,
  type ContextId,
  ContextIdFactory,
  type ExternalContextCreator,
  type LazyModuleLoader,
  ModuleRef,
  type ModulesContainer,
} from '@nestjs/core';
import { ExecutionContextHost } from '@nestjs/core/helpers/execution-context-host.js';
import type { Injector } from '@nestjs/core/injector/injector.js';
import type { InstanceWrapper } from '@nestjs/core/injector/instance-wrapper.js';
import type { Module } from '@nestjs/core/injector/module.js';
import { REQUEST_CONTEXT_ID } from '@nestjs/core/router/request/request-constants.js';
import type { GlobalEnhancer } from './module-options.js';

// All that leans on Nest's internals is in this file. The package checks run it on Nest 11 and 12.

export type Method = (...args: unknown[]) => unknown;

/** A provider or controller. */
export type Host = InstanceWrapper<object>;

export type NestModule = Module;

/** A handler, as enhancers are resolved for it. */
export interface Target {
  readonly host: Host;
  /** The function with its metadata, which `getHandler()` gives. */
  readonly method: Method;
  /** Its enhancers that are made for each message, and that Nest does not make along with the host. */
  readonly scopedEnhancers: readonly InstanceWrapper[];
}

/** A parameter as `@Payload()`, `@Ctx()` or a custom decorator recorded it. */
export interface DecoratedParameter {
  index: number;
  data?: unknown;
  pipes?: unknown[];
  schema?: unknown;
  factory?: (data: unknown, context: ExecutionContext) => unknown;
  role: 'payload' | 'context' | 'custom';
}

/** The enhancers of one method, for one instance. */
export interface Enhancers {
  guards: CanActivate[];
  interceptors: NestInterceptor[];
  pipes: PipeTransform[];
  pipesOf(parameter: DecoratedParameter): PipeTransform[];
  filter(error: unknown, host: ArgumentsHost): unknown;
}

interface Creator<Result> {
  create(
    instance: object,
    method: Method,
    module: string,
    contextId?: ContextId,
    inquirer?: string,
  ): Result;
  createConcreteContext(
    metadata: unknown[] | undefined,
    contextId?: ContextId,
    inquirer?: string,
  ): Result;
}

/** The parts that `ExternalContextCreator` is made of. Using them spares its lookup of the module. */
interface Parts {
  guardsContextCreator: Creator<CanActivate[]>;
  interceptorsContextCreator: Creator<NestInterceptor[]>;
  pipesContextCreator: Creator<PipeTransform[]>;
  filtersContextCreator: Creator<{ invokeCustomFilters: Enhancers['filter'] }>;
  interceptorsConsumer: {
    intercept(
      all: NestInterceptor[],
      args: unknown[],
      instance: object,
      method: Method,
      next: () => Promise<unknown>,
      type: string,
    ): Promise<unknown>;
  };
}

const GLOBALS = {
  guards: 'Guards',
  interceptors: 'Interceptors',
  filters: 'Filters',
  pipes: 'Pipes',
} as const;
const SUBTYPES = {
  __guards__: 'guard',
  __interceptors__: 'interceptor',
  __pipes__: 'pipe',
  __exceptionFilters__: 'filter',
} as const;
/** Where `@UseGuards` and its kin keep their lists. */
export const ENHANCER_KEYS: readonly string[] = Object.keys(SUBTYPES);
type Globals = Partial<Record<keyof typeof GLOBALS, unknown[]>>;

/** Resolves what surrounds a handler the way that Nest does for a controller. */
export class NestInternals {
  private readonly parts: Parts;
  private readonly kinds: (keyof typeof GLOBALS)[];

  constructor(
    creator: ExternalContextCreator,
    private readonly config: ApplicationConfig,
    globalEnhancers: readonly GlobalEnhancer[],
  ) {
    this.parts = creator as unknown as Parts;
    this.kinds = ['pipes', ...globalEnhancers];
  }

  /**
   * Registers the enhancer classes that Nest has not seen, and would skip in silence: those of a
   * factory, a value or a wrapped method.
   */
  async target(
    host: Host,
    prototype: object,
    method: Method,
    parameters: readonly DecoratedParameter[],
  ): Promise<Target> {
    const module = host.host!;
    const injector = injectorOf(host);
    const known = host.getEnhancersMetadata()?.map(({ token }) => token) ?? [];
    const scopedEnhancers: InstanceWrapper[] = [];
    for (const [key, subtype] of Object.entries(SUBTYPES)) {
      const declared = [
        ...[prototype.constructor, method].flatMap(
          (each) => (Reflect.getMetadata(key, each) ?? []) as unknown[],
        ),
        ...(subtype === 'pipe' ? parameters.flatMap(({ pipes }) => pipes ?? []) : []),
      ];
      for (const type of new Set(declared as Type[])) {
        if (typeof type !== 'function' || known.includes(type)) continue;
        if (!module.injectables.has(type)) {
          module.addInjectable(type, subtype);
          injector.loadPrototype(module.injectables.get(type)!, module.injectables);
          await injector.loadInjectable(module.injectables.get(type)!, module);
        }
        const wrapper = module.injectables.get(type)!;
        if (!isSingleton(wrapper)) scopedEnhancers.push(wrapper);
      }
    }
    return { host, method, scopedEnhancers };
  }

  /** Whether the host, or an enhancer that applies to it, is made anew for each message. */
  isScoped(target: Target): boolean {
    return !this.treeOf(target).every(isSingleton);
  }

  /** Makes the host and its enhancers for one message, with the `REQUEST` of a microservice. */
  async resolve(target: Target, request: object): Promise<[object, Enhancers]> {
    const { host } = target;
    const contextId = ContextIdFactory.getByRequest(request);
    Object.defineProperty(request, REQUEST_CONTEXT_ID, { value: contextId });
    // A durable tree outlives the message, so it gets only what the strategy says of its tenant.
    moduleRefOf(host).registerRequestByContextId(
      contextId.getParent && this.isDurable(target)
        ? contextId.payload
        : Object.assign(request, contextId.payload),
      contextId,
    );
    const make = (wrapper: InstanceWrapper): Promise<object> => {
      const module = wrapper.host!;
      const { instance } = wrapper as Host;
      return injectorOf(wrapper).loadPerContext(
        instance,
        module,
        module.injectables,
        contextId,
        wrapper,
      );
    };

    const scoped: Globals = {};
    for (const kind of this.kinds)
      scoped[kind] = await Promise.all(this.scopedGlobals(kind).map(make));
    const made = new Map<unknown, object>();
    for (const wrapper of target.scopedEnhancers) made.set(wrapper.token, await make(wrapper));
    const instance = isSingleton(host)
      ? host.instance
      : await moduleRefOf(host).resolve<object>(host.token, contextId, { strict: true });
    return [instance, this.enhancers(target, instance, contextId, scoped, made)];
  }

  enhancers(
    { host, method }: Target,
    instance: object,
    contextId?: ContextId,
    scoped: Globals = {},
    made?: ReadonlyMap<unknown, object>,
  ): Enhancers {
    const withGlobals = <Result>(
      creator: Creator<Result>,
      kind: keyof typeof GLOBALS,
    ): Creator<Result> => {
      const globals = this.kinds.includes(kind) ? this.config[`getGlobal${GLOBALS[kind]}`]() : [];
      const getGlobalMetadata = (): unknown[] => [...globals, ...(scoped[kind] ?? [])];
      const own = Object.create(creator) as Creator<Result>;
      own.createConcreteContext = (metadata = [], ...rest) =>
        creator.createConcreteContext.call(
          own,
          metadata.map((each) => made?.get(each) ?? each),
          ...rest,
        );
      return Object.assign(own, { getGlobalMetadata });
    };
    const where = [instance, method, host.host!.token, contextId, host.id] as const;
    const pipes = withGlobals(this.parts.pipesContextCreator, 'pipes');
    const filters = withGlobals(this.parts.filtersContextCreator, 'filters').create(...where);
    return {
      guards: withGlobals(this.parts.guardsContextCreator, 'guards').create(...where),
      interceptors: withGlobals(this.parts.interceptorsContextCreator, 'interceptors').create(
        ...where,
      ),
      pipes: pipes.create(...where),
      pipesOf: (parameter) =>
        pipes.createConcreteContext(parameter.pipes ?? [], contextId, host.id),
      filter: (error, argumentsHost) => filters.invokeCustomFilters(error, argumentsHost),
    };
  }

  intercept(
    interceptors: NestInterceptor[],
    args: unknown[],
    instance: object,
    method: Method,
    next: () => Promise<unknown>,
  ): Promise<unknown> {
    return this.parts.interceptorsConsumer.intercept(
      interceptors,
      args,
      instance,
      method,
      next,
      'rpc',
    );
  }

  private treeOf({ host, scopedEnhancers }: Target): InstanceWrapper[] {
    return [host, ...scopedEnhancers, ...this.kinds.flatMap((kind) => this.scopedGlobals(kind))];
  }

  /** As Nest decides for a controller, whose tree includes every enhancer. */
  private isDurable(target: Target): boolean {
    const tree = target.host.scope === Scope.REQUEST ? [target.host] : this.treeOf(target);
    const scoped = tree.filter((each) => !each.isDependencyTreeStatic());
    return scoped.length > 0 && scoped.every((each) => each.isDependencyTreeDurable());
  }

  private scopedGlobals(kind: keyof typeof GLOBALS): InstanceWrapper[] {
    return this.config[`getGlobalRequest${GLOBALS[kind]}`]();
  }
}

function isSingleton(wrapper: InstanceWrapper): boolean {
  return wrapper.isDependencyTreeStatic() && !wrapper.isTransient;
}

function injectorOf(wrapper: InstanceWrapper): Injector {
  return (moduleRefOf(wrapper) as unknown as { injector: Injector }).injector;
}

function moduleRefOf(wrapper: InstanceWrapper): ModuleRef {
  return wrapper.host!.getProviderByKey<ModuleRef>(ModuleRef).instance;
}

export function executionContext(
  args: unknown[],
  instance: object,
  method: Method,
): ExecutionContext {
  const context = new ExecutionContextHost(args, instance.constructor as Type, method);
  context.setType('rpc');
  return context;
}

export function decoratedParameters(prototype: object, method: string): DecoratedParameter[] {
  const recorded: unknown = Reflect.getMetadata(
    '__routeArguments__',
    prototype.constructor,
    method,
  );
  return Object.entries((recorded ?? {}) as Record<string, DecoratedParameter>).map(
    ([key, parameter]) => ({
      ...parameter,
      role: key.startsWith('3:') ? 'payload' : key.startsWith('6:') ? 'context' : 'custom',
    }),
  );
}

/**
 * Moves a module to one end of Nest's order of hooks, which goes by distance from the root.
 * No stock hook runs before every provider's, or after.
 */
export function placeModule(
  modules: ModulesContainer,
  type: Type,
  place: 'outermost' | 'innermost',
): number {
  const matches = [...modules.values()].filter((module) => module.metatype === type);
  for (const module of matches) module.distance = place === 'outermost' ? Infinity : -1;
  return matches.length;
}

/** Nest calls no hook for a lazy module. This makes `load()` await `listener` once it has built some. */
export function onLazyLoad(
  loader: LazyModuleLoader,
  listener: (modules: NestModule[]) => Promise<void>,
): void {
  const { instanceLoader } = loader as unknown as {
    instanceLoader: { createInstancesOfDependencies(modules: ModulesContainer): Promise<void> };
  };
  const build = instanceLoader.createInstancesOfDependencies.bind(instanceLoader);
  instanceLoader.createInstancesOfDependencies = async (modules) => {
    await build(modules);
    await listener([...modules.values()]);
  };
}
