import { NestApplication, NestApplicationContext } from '@nestjs/core';
import { RpcExceptionsHandler } from '@nestjs/microservices/exceptions/rpc-exceptions-handler.js';

// Nest tells a transport neither what a handler threw, nor when a hybrid app is initialised, nor that
// shutdown has begun. So some of its methods are wrapped. Each acts only on what is registered here,
// and otherwise as before.

interface App {
  callDestroyHook(this: App): Promise<void>;
  /** Of a microservice. */
  serverInstance?: object;
  /** Of a hybrid app. */
  microservices?: App[];
}

interface HybridApp extends App {
  isInitialized: boolean;
  connectMicroservice: (this: HybridApp, ...args: unknown[]) => App;
  init: (this: HybridApp) => Promise<unknown>;
}

/** Hears how far a hybrid app is with its init hooks. */
export interface InitListener {
  /** The server was connected to an app that is not initialised. */
  initExpected(): void;
  initBegun(): void;
  /** Not called if a hook fails. */
  initEnded(): void;
}

const initListeners = new WeakMap<object, InitListener>();
const thrownByContext = new WeakMap<object, unknown[]>();
const drainsByServer = new WeakMap<object, () => Promise<void> | undefined>();

/** Collects what is thrown under `context`, before exception filters replace or swallow it. */
export function watchThrown(context: object): readonly unknown[] {
  const thrown: unknown[] = [];
  thrownByContext.set(context, thrown);
  return thrown;
}

/** On a signal, and in a hybrid app, Nest closes a transport only after `onModuleDestroy`. */
export function drainBeforeDestroy(server: object, drain: () => Promise<void> | undefined): void {
  drainsByServer.set(server, drain);
}

/** A hybrid app starts its transports before it calls any init hook. */
export function watchInit(server: object, listener: InitListener): void {
  initListeners.set(server, listener);
}

function serversOf(app: App): object[] {
  return (app.microservices ?? [app]).flatMap((each) => each.serverInstance ?? []);
}

const exceptions: { handle: RpcExceptionsHandler['handle'] } = RpcExceptionsHandler.prototype;
const { handle } = exceptions;
exceptions.handle = function (...args) {
  const [exception, host] = args;
  // A request-scoped handler that fails to resolve can have one more argument in front.
  thrownByContext.get(host.getArgs().at(-1))?.push(exception);
  return handle.apply(this, args);
};

const apps = NestApplicationContext.prototype as unknown as App;
const callDestroyHook = Reflect.get(apps, 'callDestroyHook');
apps.callDestroyHook = async function () {
  await Promise.all(serversOf(this).map(async (server) => drainsByServer.get(server)?.()));
  return callDestroyHook.call(this);
};

const hybrids = NestApplication.prototype as unknown as HybridApp;
const { connectMicroservice, init } = hybrids;
hybrids.connectMicroservice = function (...args) {
  const microservice = connectMicroservice.apply(this, args);
  if (!this.isInitialized) initListeners.get(microservice.serverInstance!)?.initExpected();
  return microservice;
};
hybrids.init = async function () {
  for (const server of serversOf(this)) initListeners.get(server)?.initBegun();
  const app = await init.call(this);
  for (const server of serversOf(this)) initListeners.get(server)?.initEnded();
  return app;
};
