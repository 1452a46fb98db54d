import { afterEach } from '@jest/globals';
import { Controller, type INestMicroservice, Module, type ModuleMetadata } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { type ClientProxy, Ctx, type MicroserviceOptions, Payload } from '@nestjs/microservices';
import {
  RedisStreamsClient,
  type RedisStreamsClientOptions,
  type RedisStreamsContext,
  RedisStreamsServer,
  type RedisStreamsServerOptions,
} from 'nestjs-redis-mq/transport';
import { lastValueFrom, type Observable, toArray } from 'rxjs';

/** A controller with one method under these decorators. */
export function controller(
  decorators: MethodDecorator | MethodDecorator[],
  handle: (data: any, context: RedisStreamsContext) => unknown,
) {
  @Controller()
  class Handlers {
    handle(@Payload() data, @Ctx() context) {
      return handle(data, context);
    }
  }
  const { prototype } = Handlers;
  const descriptor = Object.getOwnPropertyDescriptor(prototype, 'handle')!;
  for (const decorate of [decorators].flat()) decorate(prototype, 'handle', descriptor);
  return Handlers;
}

export function moduleOf(metadata: ModuleMetadata) {
  @Module(metadata)
  class AppModule {}
  return AppModule;
}

export async function createService(metadata: ModuleMetadata, transport: MicroserviceOptions) {
  // Nest's logger is global, so these are the lines of everything since this service was made.
  const logs: string[] = [];
  const record = (...parts: unknown[]) => void logs.push(parts.join(' '));
  const logger = { log() {}, warn: record, error: record };
  const options = { ...transport, logger, abortOnError: false };
  return { app: await NestFactory.createMicroservice(moduleOf(metadata), options), logs };
}

/** Starts services and clients on the transport, and closes them after each test. */
export function useTransport(redis: { url: string }) {
  const open: (INestMicroservice | ClientProxy)[] = [];
  afterEach(() => Promise.all(open.splice(0).map((each) => each.close())));

  async function serve(
    controllers: ModuleMetadata['controllers'],
    options: Partial<RedisStreamsServerOptions> = {},
    prepare?: (server: RedisStreamsServer) => void,
  ) {
    const defaults = { connection: redis.url, group: 'billing', shutdownTimeout: 2_000 };
    const server = new RedisStreamsServer({ ...defaults, ...options });
    prepare?.(server);
    const { app, logs } = await createService({ controllers }, { strategy: server });
    open.push(app);
    await app.listen();
    return { app, server, logs };
  }

  function connect(options: RedisStreamsClientOptions = {}) {
    const client = new RedisStreamsClient({ connection: redis.url, ...options });
    open.push(client);
    return client;
  }

  return { serve, connect };
}

export const all = <Value>(values: Observable<Value>) => lastValueFrom(values.pipe(toArray()));

/** Subscribes, and shows what has come so far. */
export function watch(replies: Observable<unknown>) {
  const seen = { values: [] as unknown[], error: undefined as any, isComplete: false };
  const subscription = replies.subscribe({
    next: (value) => seen.values.push(value),
    error: (error) => (seen.error = error),
    complete: () => (seen.isComplete = true),
  });
  return Object.assign(seen, { stop: () => subscription.unsubscribe() });
}
