import {
  type ArgumentMetadata,
  type ExecutionContext,
  ForbiddenException,
  type PipeTransform,
} from '@nestjs/common';
import { fromEvent, isObservable, lastValueFrom, map, takeUntil } from 'rxjs';
import type { Handler } from '../engine/consumer/dependencies.js';
import type { DeclaredType } from '../message/codec.js';
import type { BatchContext, MessageContext } from '../message/context.js';
import { isThenable } from '../message/schema.js';
import type { DiscoveredHandler } from './discovery.js';
import { withAllMetadata } from './method-versions.js';
import {
  type Enhancers,
  executionContext,
  type Method,
  type NestInternals,
  type Target,
} from './nest-internals.js';
import { declaredType, isPlain, type Parameter, parametersOf } from './parameters.js';
import { afterGuard, afterPipe } from './refusals.js';

type Context = MessageContext | BatchContext;
type Instance = Record<string, Method>;

/** Calls a decorated method as Nest would a controller's: guards, interceptors, pipes, filters. */
export class Invoker implements Handler {
  readonly declared: DeclaredType;
  private call: Handler['invoke'] | undefined;

  private constructor(
    private readonly target: Target,
    private readonly methodName: string,
    private readonly parameters: Parameter[],
    private readonly nest: NestInternals,
  ) {
    this.declared = declaredType(parameters);
  }

  /** Rejects if one of the handler's enhancers cannot be made. */
  static async create(
    { host, prototype, owner, method }: DiscoveredHandler,
    nest: NestInternals,
  ): Promise<Invoker> {
    const parameters = parametersOf(prototype, method);
    const holder = Object.hasOwn(host.instance ?? {}, method) ? host.instance : prototype;
    const target = await nest.target(
      host,
      prototype,
      withAllMetadata(holder, owner, method),
      parameters,
    );
    return new Invoker(target, method, parameters, nest);
  }

  invoke(payload: unknown, context: Context): unknown {
    // Bound at the first message, when the app has set all its global enhancers.
    this.call ??= this.bind();
    return this.call(payload, context);
  }

  private bind(): Handler['invoke'] {
    const { target, methodName, nest } = this;
    if (nest.isScoped(target)) {
      return async (data, context) => {
        const request = { data, context, getData: () => data, getContext: () => context };
        return this.enhanced(...(await nest.resolve(target, request)), data, context);
      };
    }
    const { instance } = target.host;
    const enhancers = nest.enhancers(target, instance);
    const { guards, interceptors, pipes } = enhancers;
    if (guards.length + interceptors.length + pipes.length > 0 || !isPlain(this.parameters)) {
      return (payload, context) => this.enhanced(instance, enhancers, payload, context);
    }
    return async (payload, context) => {
      try {
        let result = (instance as Instance)[methodName]!(payload, context);
        if (isThenable(result)) result = await result;
        if (isObservable(result)) await lastValueOf(result, context);
      } catch (error) {
        await showToFilters(
          enhancers,
          error,
          executionContext([payload, context], instance, target.method),
        );
        throw error;
      }
    };
  }

  private async enhanced(
    instance: object,
    enhancers: Enhancers,
    payload: unknown,
    context: Context,
  ): Promise<void> {
    const args = [payload, context];
    const { method } = this.target;
    const execution = executionContext(args, instance, method);
    // Interceptors and filters see the error as it was thrown; the consumer sees what it means.
    let verdict: unknown;
    const next = async (): Promise<unknown> => {
      const values = await this.argumentsFor(
        execution,
        enhancers,
        (error, pipe) => (verdict = afterPipe(error, pipe)),
      );
      return (instance as Instance)[this.methodName]!(...values);
    };
    try {
      for (const guard of enhancers.guards) {
        try {
          if (!(await lastValueOf(await guard.canActivate(execution), context)))
            throw new ForbiddenException();
        } catch (error) {
          verdict = afterGuard(error);
          throw error;
        }
      }
      await lastValueOf(
        await this.nest.intercept(enhancers.interceptors, args, instance, method, next),
        context,
      );
    } catch (error) {
      await showToFilters(enhancers, error, execution);
      throw verdict ?? error;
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

/** An Observable counts once it completes, even empty. An abort unsubscribes from it. */
function lastValueOf(result: unknown, context: Context): unknown {
  if (!isObservable(result)) return result;
  const { signal } = context;
  const aborted = fromEvent(signal, 'abort').pipe(map(() => signal.throwIfAborted()));
  return lastValueFrom(result.pipe(takeUntil(aborted)), { defaultValue: undefined });
}

/** Filters only observe. If one could swallow the error, a failed message would be acknowledged. */
async function showToFilters(
  enhancers: Enhancers,
  error: unknown,
  execution: ExecutionContext,
): Promise<void> {
  try {
    await lastValueOf(
      await enhancers.filter(error, execution),
      execution.getArgByIndex<Context>(1),
    );
  } catch {
    // RPC filters answer by throwing.
  }
}
