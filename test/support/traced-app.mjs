// An app with OpenTelemetry's own HTTP instrumentation, which cannot patch modules under jest.
// It takes one request, and prints the spans that the SDK exported.
import { createRequire } from 'node:module';
import { Controller, Inject, Module, Post } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { trace } from '@opentelemetry/api';
import { HttpInstrumentation } from '@opentelemetry/instrumentation-http';
import {
  InMemorySpanExporter,
  NodeTracerProvider,
  SimpleSpanProcessor,
} from '@opentelemetry/sdk-trace-node';
import { OnStreamMessage, RedisMqModule, StreamProducer } from 'nestjs-redis-mq';
import { RedisMqTracingModule } from 'nestjs-redis-mq/opentelemetry';

const exporter = new InMemorySpanExporter();
const provider = new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] });
provider.register();
new HttpInstrumentation().enable();
createRequire(import.meta.url)('node:http');

let onBilled;
const billed = new Promise((resolve) => (onBilled = resolve));

class Orders {
  place() {
    return this.streams.add('orders', { total: 1 });
  }

  async bill() {
    await Promise.resolve();
    trace.getTracer('app').startSpan('charge').end();
    onBilled();
  }
}
const { prototype } = Orders;
const decorate = (method, decorator) =>
  decorator(prototype, method, Object.getOwnPropertyDescriptor(prototype, method));
decorate('place', Post());
decorate('bill', OnStreamMessage('orders', { group: 'billing' }));
Inject(StreamProducer)(prototype, 'streams');
Controller()(Orders);

class AppModule {}
Module({
  imports: [RedisMqModule.forRoot({ connection: process.argv[2] }), RedisMqTracingModule.forRoot()],
  controllers: [Orders],
})(AppModule);

const app = await NestFactory.create(AppModule, { logger: ['error'] });
await app.listen(0, '127.0.0.1');
await (await fetch(await app.getUrl(), { method: 'POST' })).text();
await billed;
await app.close();
await provider.forceFlush();

const spans = exporter.getFinishedSpans().map((span) => ({
  name: span.name,
  ...span.spanContext(),
  parentId: span.parentSpanContext?.spanId,
}));
console.log(JSON.stringify(spans));
