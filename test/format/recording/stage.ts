import 'reflect-metadata';
import { deepStrictEqual } from 'node:assert';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { NestFactory } from '@nestjs/core';
import type { Redis } from 'ioredis';
import type { QueueStats, RedisMqModuleOptions, Target } from 'nestjs-redis-mq';
import { releasedBuild } from '../../../scripts/released-build.mjs';
import { until } from '../../support/until.js';
import { startWorker, type WorkerHandler } from '../../support/worker.js';

/** The release to record, from the command line of record.ts. */
export const COMMIT = process.argv[2]!;

export const importReleased = (path: string) =>
  import(pathToFileURL(join(releasedBuild(COMMIT), 'dist/esm', path)).href);

export const mq: typeof import('nestjs-redis-mq') = await importReleased('index.js');

/** Outlasts the workers of one queue, and is over when the recording ends. */
export const SOON = 10_000;
/** Seventy years. */
export const FAR = 70 * 365 * 24 * 60 * 60 * 1000;

/** A queue, and the options of its handler. */
export interface Queue {
  on: 'stream' | 'list' | 'delayed' | 'job' | 'schedule';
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

export const job = (source: any, options = {}): Queue => ({
  on: 'job',
  source,
  options,
  target: { job: source },
});

export const declared = (name: string, timing: string | object, options = {}): Queue => ({
  on: 'schedule',
  source: timing,
  options: { name, ...options },
  target: { job: name },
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
  job: mq.OnJob,
  schedule: mq.OnSchedule,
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
      // 0.1.0 has neither of these.
      jobs: mq.JobProducer && app.get(mq.JobProducer),
      scheduler: mq.JobScheduler && app.get(mq.JobScheduler),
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
  work(
    { on, source, options }: Queue,
    handle: (payload: any, ctx: any) => unknown,
    more: object = {},
  ) {
    class Handlers {
      handle(payload: unknown, ctx: unknown) {
        return handle(payload, ctx);
      }
    }
    const { prototype } = Handlers;
    const decorate = DECORATORS[on](source, { ...options, ...more });
    decorate(prototype, 'handle', Object.getOwnPropertyDescriptor(prototype, 'handle')!);
    return this.startApp(Handlers);
  }

  /** A process that has started one message, and will neither finish it nor fetch another. */
  async hold(queue: Queue) {
    const worker = await this.spawn(queue, { act: { hold: true } });
    await until(() => worker.runs('started').length === 1);
    return worker;
  }

  /** A process with one handler. */
  spawn({ on, source, options }: Queue, acts: Pick<WorkerHandler, 'act' | 'actOn'>) {
    const handlers = [{ on, source, options, name: 'Handlers.handle', ...acts }];
    return startWorker({ released: COMMIT, options: this.options, handlers });
  }

  /** A process that waits on these jobs until it is killed. */
  async watch(client: Redis, name: string, ids: string[]) {
    const watcher = await startWorker({ released: COMMIT, options: this.options });
    for (const id of ids) watcher.call('JobProducer', 'result', name, id).catch(() => {});
    await until(async () => {
      const facts = await client.hvals(`${name}:mq{${name}}:facts`);
      return facts.filter((each) => each.includes('watchers')).length === ids.length;
    });
    return watcher;
  }

  private startApp(...providers: (new () => unknown)[]) {
    const imports = [mq.RedisMqModule.forRoot({ shutdownTimeout: 1_000, ...this.options })];
    return NestFactory.createApplicationContext(
      { module: class AppModule {}, imports, providers },
      { logger: false, abortOnError: false },
    );
  }
}
