import 'reflect-metadata';
import { deepStrictEqual } from 'node:assert';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { NestFactory } from '@nestjs/core';
import type { QueueStats, RedisMqModuleOptions, Target } from 'nestjs-redis-mq';
import { releasedBuild } from '../../../scripts/released-build.mjs';
import { until } from '../../support/until.js';
import { startWorker } from '../../support/worker.js';

export const importReleased = (path: string) =>
  import(pathToFileURL(join(releasedBuild(), 'dist/esm', path)).href);

export const mq: typeof import('nestjs-redis-mq') = await importReleased('index.js');

/** Outlasts the workers of one queue, and is over when the recording ends. */
export const SOON = 10_000;
/** Seventy years. */
export const FAR = 70 * 365 * 24 * 60 * 60 * 1000;

/** A queue, and the options of its handler. */
export interface Queue {
  on: 'stream' | 'list' | 'delayed';
  source: any;
  options: Record<string, unknown>;
  target: Target;
}

export const group = (source: any, options = {}): Queue => ({
  on: 'stream',
  source,
  options: { group: 'workers', ...options },
  target: { stream: source, group: 'workers' },
});

export const list = (source: string, options = {}): Queue => ({
  on: 'list',
  source,
  options,
  target: { list: source },
});

export const delayed = (source: string): Queue => ({
  on: 'delayed',
  source,
  options: {},
  target: { delayed: source },
});

/** An error whose stack has no path of the machine that records. */
export function failure(message: string, Type: new (message: string) => Error = Error): Error {
  const error = new Type(message);
  error.stack = `${error.name}: ${message}\n    at Handlers.handle (/app/handlers.js:7:11)`;
  return error;
}

export function refuse(): never {
  throw failure('refused', mq.UnrecoverableError);
}

const DECORATORS: Record<Queue['on'], (source: any, options: any) => MethodDecorator> = {
  stream: mq.OnStreamMessage,
  list: mq.OnListItem,
  delayed: mq.OnDelayedMessage,
};

/** Starts apps and worker processes on the released build. */
export class Stage {
  constructor(readonly options: RedisMqModuleOptions) {}

  /** An app with no handler, to send and to look. */
  async open() {
    const app = await this.startApp();
    const admin = app.get(mq.RedisMqAdmin);
    return {
      admin,
      close: () => app.close(),

      send({ on, source }: Queue, payload: unknown, options: object = {}): Promise<unknown> {
        if (on === 'stream') return app.get(mq.StreamProducer).add(source, payload, options);
        if (on === 'list') return app.get(mq.ListProducer).push(source, payload, options);
        return app.get(mq.DelayedProducer).schedule(source, payload, { delay: 0, ...options });
      },

      /** Waits until a queue's counts are these, with 0 for those not given. */
      untilStats: ({ target }: Queue, stats: Partial<QueueStats> = {}) =>
        until(async () => {
          const expected = { waiting: 0, active: 0, retrying: 0, dead: 0, ...stats };
          deepStrictEqual(await admin.stats(target), expected);
          return true;
        }),
    };
  }

  /** An app with one handler. When it closes, it releases what is still running. */
  work({ on, source, options }: Queue, handle: (payload: any) => unknown, more: object = {}) {
    class Handlers {
      handle(payload: unknown) {
        return handle(payload);
      }
    }
    const { prototype } = Handlers;
    const decorate = DECORATORS[on](source, { ...options, ...more });
    decorate(prototype, 'handle', Object.getOwnPropertyDescriptor(prototype, 'handle')!);
    return this.startApp(Handlers);
  }

  /** A process that has started one message, and will neither finish it nor fetch another. */
  async hold({ on, source, options }: Queue) {
    const worker = await startWorker({
      released: true,
      options: this.options,
      handlers: [{ on, source, options, name: 'Handlers.handle', act: { hold: true } }],
    });
    await until(() => worker.runs('started').length === 1);
    return worker;
  }

  private startApp(...providers: (new () => unknown)[]) {
    const imports = [mq.RedisMqModule.forRoot({ shutdownTimeout: 1_000, ...this.options })];
    return NestFactory.createApplicationContext(
      { module: class AppModule {}, imports, providers },
      { logger: false, abortOnError: false },
    );
  }
}
