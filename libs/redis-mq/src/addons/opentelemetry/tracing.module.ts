import { type DynamicModule, Inject, Module } from '@nestjs/common';
import { trace, type TracerProvider } from '@opentelemetry/api';
import { Runtime } from '../../broker/runtime.js';
import type { QueueKind } from '../../message/contract.js';
import * as rule from '../../support/rules.js';
import { traceHandlers } from './process-span.js';
import { traceSends } from './send-span.js';

/** Options of `RedisMqTracingModule`. */
export interface TracingOptions {
  /**
   * Whether list items, channel messages and `'fields'` entries carry trace context too. That adds
   * metadata which a reader without this library does not expect. Default: `false`.
   */
  propagateBare?: boolean | ((queue: { kind: QueueKind; name: string }) => boolean);
  /** Default: the global one. */
  tracerProvider?: TracerProvider;
}

const OPTIONS = Symbol('RedisMqTracingOptions');

const rules: rule.Rules<TracingOptions> = {
  propagateBare: rule.either(rule.flag, rule.callback),
  tracerProvider: rule.matching('a TracerProvider', (value) => 'getTracer' in Object(value)),
};

/** Makes an OpenTelemetry span for each send and each run of a handler. The app sets up the SDK. */
@Module({})
export class RedisMqTracingModule {
  constructor(
    @Inject(OPTIONS) { propagateBare = false, tracerProvider }: TracingOptions,
    @Inject(Runtime) runtime: Runtime,
  ) {
    const tracer = (tracerProvider ?? trace).getTracer('nestjs-redis-mq');
    const mayWrap = typeof propagateBare === 'function' ? propagateBare : () => propagateBare;
    runtime.aroundSends.use(traceSends(tracer, runtime.broker, mayWrap));
    runtime.aroundHandlers.use(traceHandlers(tracer, runtime));
  }

  /** Import it once, beside `RedisMqModule`. */
  static forRoot(options: TracingOptions = {}): DynamicModule {
    const useValue = rule.readOptions('RedisMqTracingModule', options, rules);
    return { module: RedisMqTracingModule, providers: [{ provide: OPTIONS, useValue }] };
  }
}
