import { afterEach } from '@jest/globals';
import type { DynamicModule, LoggerService, ModuleMetadata } from '@nestjs/common';
import { Test, type TestingModule } from '@nestjs/testing';
import {
  ChannelProducer,
  DelayedProducer,
  JobProducer,
  JobScheduler,
  ListProducer,
  RedisMqAdmin,
  type RedisMqEvent,
  RedisMqEvents,
  RedisMqModule,
  type RedisMqModuleOptions,
  RedisMqWorkers,
  StreamProducer,
} from 'nestjs-redis-mq';

export type TestApp = Awaited<ReturnType<typeof startApp>>;
export type StartApp = (setup?: AppSetup) => Promise<TestApp>;

export interface AppSetup extends ModuleMetadata {
  options?: RedisMqModuleOptions;
}

/** A provider named `Handlers` whose method `handle` has the decorator and no declared types. */
export function handler(decorator: MethodDecorator, handle: (payload: any, ctx: any) => unknown) {
  class Handlers {
    handle(payload, ctx) {
      return handle(payload, ctx);
    }
  }
  const { prototype } = Handlers;
  decorator(prototype, 'handle', Object.getOwnPropertyDescriptor(prototype, 'handle')!);
  return Handlers;
}

/** Gives a function that starts Nest apps on `redis`. They are closed after each test. */
export function useApps(redis: { url: string }): StartApp {
  return useAppsOf((options) => RedisMqModule.forRoot({ connection: redis.url, ...options }));
}

/** Like `useApps`, with the module made by the caller. */
export function useAppsOf(makeModule: (options: RedisMqModuleOptions) => DynamicModule): StartApp {
  const apps: TestApp[] = [];
  afterEach(() => Promise.all(apps.splice(0).map((app) => app.close())));
  return async ({ options, imports = [], ...metadata } = {}) => {
    const mq = makeModule({ shutdownTimeout: 2_000, ...options });
    const app = await startApp({ ...metadata, imports: [mq, ...imports] });
    apps.push(app);
    return app;
  };
}

async function startApp(metadata: ModuleMetadata) {
  // Nest's logger is global, so these are the lines of every app since this one started.
  const logs: string[] = [];
  const record = (...parts: unknown[]) => void logs.push(parts.join(' '));
  const logger: LoggerService = { log() {}, warn: record, error: record };
  const module: TestingModule = await Test.createTestingModule(metadata)
    .setLogger(logger)
    .compile();

  const events: RedisMqEvent[] = [];
  module
    .get(RedisMqEvents)
    .on()
    .subscribe((event) => events.push(event));
  await module.init();

  let closing: Promise<void> | undefined;
  return {
    module,
    logs,
    events,
    streams: module.get(StreamProducer),
    lists: module.get(ListProducer),
    channels: module.get(ChannelProducer),
    delayed: module.get(DelayedProducer),
    jobs: module.get(JobProducer),
    scheduler: module.get(JobScheduler),
    workers: module.get(RedisMqWorkers),
    admin: module.get(RedisMqAdmin),
    close: () => (closing ??= module.close()),
  };
}

/** A promise that the test resolves, to hold a handler at a known point. */
export function gate() {
  let open!: () => void;
  const opened = new Promise<void>((resolve) => (open = resolve));
  return { open, opened };
}

export const range = (length: number) => Array.from({ length }, (_, index) => index);
