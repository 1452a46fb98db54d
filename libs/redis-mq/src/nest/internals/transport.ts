import { NestApplication, NestApplicationContext } from '@nestjs/core';
import * as guards from '@nestjs/core/guards/index.js';
import { RpcException } from '@nestjs/microservices';
import * as exceptions from '@nestjs/microservices/exceptions/rpc-exceptions-handler.js';
import { EMPTY } from 'rxjs';
import { checkInternals, wrap } from './check.js';

// Nest does not tell a transport what a handler threw, that a guard denied a message, when a hybrid
// app is initialised, or that shutdown has begun. So importing this file wraps some of its methods.
// Each acts only on what is registered here. The core must not import it: it needs an optional peer.

interface App {
  callDestroyHook(): Promise<void>;
  getMicroservices?(): App[];
  getTransportServer?(): object;
  /** Read only on the releases of Nest 11 that have no `getTransportServer`. */
  serverInstance?: object;
}

interface HybridApp extends App {
  isInitialized: boolean;
  connectMicroservice(): App;
  init(): Promise<unknown>;
}

/** Hears how far a hybrid app is with its init hooks, which it calls after starting its transports. */
export interface InitListener {
  /** The server was connected to an app that is not initialised. */
  initExpected(): void;
  initBegun(): void;
  /** Not called if a hook fails. */
  initEnded(): void;
}

interface Watcher {
  readonly init: InitListener;
  /** On a signal, and in a hybrid app, Nest closes a transport only after `onModuleDestroy`. */
  readonly beforeDestroy: () => Promise<void> | undefined;
  hybridApp?: HybridApp;
}

const watchers = new WeakMap<object, Watcher>();
const thrownByContext = new WeakMap<object, { thrown: unknown[]; isAborted: () => boolean }>();
const denials = new WeakSet<object>();

const guardsConsumer = guards.GuardsConsumer?.prototype;
const exceptionsHandler = exceptions.RpcExceptionsHandler?.prototype;
const apps = NestApplicationContext.prototype as unknown as App;
const hybridApps = NestApplication.prototype as unknown as HybridApp;

export function checkTransportInternals(server: object): Promise<void> {
  const hybridApp = watchers.get(server)?.hybridApp;
  return checkInternals([
    ['guards', guards, ['FORBIDDEN_MESSAGE']],
    ['GuardsConsumer', guardsConsumer, ['tryActivate']],
    ['RpcExceptionsHandler', exceptionsHandler, ['handle']],
    ['NestApplicationContext', apps, ['callDestroyHook']],
    ['NestApplication', hybridApp, hybridApp ? ['isInitialized'] : []],
  ]);
}

/** Tells `watcher` of the app that `server` is given to. */
export function watchApp(server: object, watcher: Watcher): void {
  watchers.set(server, watcher);
}

/**
 * Collects what is thrown under `context`, before exception filters replace or swallow it.
 * Once the run is aborted, no filter sees it, as with the handlers of the module.
 */
export function watchThrown(context: object, isAborted: () => boolean): readonly unknown[] {
  const thrown: unknown[] = [];
  thrownByContext.set(context, { thrown, isAborted });
  return thrown;
}

/** Whether an error from `watchThrown` stands for a guard's `false`. */
export function isGuardDenial(error: unknown): boolean {
  return denials.has(error as object);
}

function watchersOf(app: App): Watcher[] {
  return (app.getMicroservices?.() ?? [app]).flatMap(
    (each) => watchers.get(each.getTransportServer?.() ?? each.serverInstance!) ?? [],
  );
}

wrap(guardsConsumer, 'tryActivate', (proceed, [, args]) => {
  if (!thrownByContext.has(args.at(-1) as object)) return proceed();
  return proceed().then((isAllowed) => {
    if (isAllowed) return true;
    // The error that Nest would throw next, made here so that it is known by identity.
    const denial = new RpcException(guards.FORBIDDEN_MESSAGE);
    denials.add(denial);
    throw denial;
  });
});

wrap(exceptionsHandler, 'handle', (proceed, [exception, host]) => {
  // A request-scoped handler that fails to resolve can have one more argument in front.
  const run = thrownByContext.get(host.getArgs().at(-1));
  run?.thrown.push(exception);
  return run?.isAborted() ? EMPTY : proceed();
});

wrap(apps, 'callDestroyHook', async (proceed, _, app) => {
  await Promise.all(watchersOf(app).map(async (watcher) => watcher.beforeDestroy()));
  return proceed();
});

wrap(hybridApps, 'connectMicroservice', (proceed, _, app) => {
  const microservice = proceed();
  for (const watcher of watchersOf(microservice)) {
    watcher.hybridApp = app;
    if (!app.isInitialized) watcher.init.initExpected();
  }
  return microservice;
});

wrap(hybridApps, 'init', async (proceed, _, app) => {
  for (const watcher of watchersOf(app)) watcher.init.initBegun();
  const result = await proceed();
  for (const watcher of watchersOf(app)) watcher.init.initEnded();
  return result;
});
