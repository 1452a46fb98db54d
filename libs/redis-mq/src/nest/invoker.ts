import {
  type ArgumentMetadata,
  type ExecutionContext,
  ForbiddenException,
  type PipeTransform,
} from '@nestjs/common';
import { isObservable } from 'rxjs';
import type { Handler } from '../engine/consumer/dependencies.js';
import type { DeclaredType } from '../message/codec.js';
import type { BatchContext, MessageContext } from '../message/context.js';
import { isThenable } from '../message/schema.js';
import type { DiscoveredHandler } from './discovery.js';
import {
  EnhancerResolver,
  type Enhancers,
  type EnhancerSources,
  type Method,
} from './internals/enhancers.js';
import { declaredType, isPlain, type Parameter, parametersOf } from './internals/parameters.js';
import { lastValueOf } from './last-value.js';
import { withAllMetadata } from './method-versions.js';
import { afterGuard, afterPipe } from './refusals.js';

type Context = MessageContext | BatchContext;
type Args = [payload: unknown, context: Context];
type Instance = Record<string, Method>;

/** Calls a decorated method as Nest would a controller's: guards, interceptors, pipes, filters. */
export class Invoker implements Handler {
  readonly declared: DeclaredType;
  private call: Handler['invoke'] | undefined;

  private constructor(
    private readonly resolver: EnhancerResolver,
    private readonly methodName: string,
    private readonly parameters: Parameter[],
  ) {
    this.declared = declaredType(parameters);
  }

  /** Rejects if one of the handler's enhancers cannot be made. */
  static async create(
    { host, prototype, owner, method }: DiscoveredHandler,
    sources: EnhancerSources,
  ): Promise<Invoker> {
    const parameters = parametersOf(prototype, method);
    const holder = Object.hasOwn(host.instance ?? {}, method) ? host.instance : prototype;
    const resolver = new EnhancerResolver(sources, host, withAllMetadata(holder, owner, method));
    await resolver.register(prototype, parameters);
    return new Invoker(resolver, method, parameters);
  }

  invoke(payload: unknown, context: Context): unknown {
    // The call is bound at the first message, by when the app has set all its global enhancers.
    this.call ??= this.bind();
    return this.call(payload, context);
  }

  private bind(): Handler['invoke'] {
    const { resolver, methodName } = this;
    if (resolver.isScoped) {
      return async (data, context) => {
        const request = { data, context, getData: () => data, getContext: () => context };
        return this.enhanced(await resolver.resolveScoped(request), data, context);
      };
    }
    const enhancers = resolver.resolve();
    const { instance, guards, interceptors, pipes } = enhancers;
    if (guards.length + interceptors.length + pipes.length > 0 || !isPlain(this.parameters)) {
      return (payload, context) => this.enhanced(enhancers, payload, context);
    }
    return async (payload, context) => {
      try {
        let result = (instance as Instance)[methodName]!(payload, context);
        if (isThenable(result)) result = await result;
        return isObservable(result) ? await lastValueOf(result, context) : result;
      } catch (error) {
        await notifyFilters(enhancers, error, [payload, context]);
        throw error;
      }
    };
  }

  private async enhanced(
    enhancers: Enhancers,
    payload: unknown,
    context: Context,
  ): Promise<unknown> {
    const args: Args = [payload, context];
    const execution = enhancers.contextOf(args);
    // Interceptors and filters see the error as it was thrown; the consumer sees it classified.
    let classified: unknown;
    const next = async (): Promise<unknown> => {
      const values = await this.argumentsFor(
        execution,
        enhancers,
        (error, pipe) => (classified = afterPipe(error, pipe)),
      );
      return (enhancers.instance as Instance)[this.methodName]!(...values);
    };
    try {
      for (const guard of enhancers.guards) {
        try {
          if (!(await lastValueOf(await guard.canActivate(execution), context)))
            throw new ForbiddenException();
        } catch (error) {
          classified = afterGuard(error);
          throw error;
        }
      }
      return await lastValueOf(await enhancers.intercept(args, next), context);
    } catch (error) {
      await notifyFilters(enhancers, error, args);
      throw classified ?? error;
    }
  }

  private async argumentsFor(
    execution: ExecutionContext,
    enhancers: Enhancers,
    onPipeError: (error: unknown, pipe: PipeTransform) => void,
  ): Promise<unknown[]> {
    const values: unknown[] = [];
    for (const parameter of this.parameters) {
      const { role, index, data, metatype, schema } = parameter;
      const metadata = { type: role === 'payload' ? 'body' : 'custom', data, metatype, schema };
      const shared = role === 'context' ? [] : enhancers.pipes;
      const own = parameter.pipes?.length ? enhancers.pipesOf(parameter) : [];
      values[index] =
        role === 'custom' ? await parameter.factory?.(data, execution) : pick(execution, parameter);
      for (const pipe of [...shared, ...own]) {
        try {
          values[index] = await pipe.transform(values[index], metadata as ArgumentMetadata);
        } catch (error) {
          onPipeError(error, pipe);
          throw error;
        }
      }
    }
    return values;
  }
}

function pick(execution: ExecutionContext, { role, data }: Parameter): unknown {
  const whole = execution.getArgByIndex<Record<string, unknown> | null>(role === 'payload' ? 0 : 1);
  return typeof data === 'string' ? whole?.[data] : whole;
}

/** Filters only observe. If one could swallow the error, a failed message would be acknowledged. */
async function notifyFilters(enhancers: Enhancers, error: unknown, args: Args): Promise<void> {
  // Whether an abort comes back as an error depends on the handler and its interceptors, so filters get none.
  if (args[1].signal.aborted) return;
  try {
    await lastValueOf(await enhancers.filter(error, enhancers.contextOf(args)), args[1]);
  } catch {
    // An RPC filter throws its response.
  }
}
